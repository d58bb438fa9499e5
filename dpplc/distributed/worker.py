"""What runs on a worker: checking and packing its blocks, and answering requests for sums."""

import pickle
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import cloudpickle
import numpy as np
from dask.sizeof import sizeof

from dpplc.errors import Error
from dpplc.rowstore.blocks import Block
from dpplc.sampling.shards import Request, Shard
from dpplc.threads import map_ahead


class Question(NamedTuple):
    """What one round trip asks. Each packing of the blocks has a number."""

    new: dict[int, bytes]  # the sealed task that makes each packing that is not yet here
    live: list[int]  # the others are dropped
    requests: list[tuple[int, Request | None]]  # None asks for the outlines


class ShardServer:
    """An actor that holds some blocks, and answers requests from their packings.

    ``expected`` has each block's fingerprint, by its number.
    """

    def __init__(
        self, expected: dict[int, tuple[int, ...]], n_threads: int, *blocks: Block
    ) -> None:
        self._blocks = {k: checked(b, expected[k]) for k, b in zip(expected, blocks, strict=True)}
        self._n_threads = min(n_threads, len(blocks))
        self._packings: dict[int, dict[int, Shard]] = {}

    def answer(self, sealed: bytes) -> bytes:
        """Return each block's number, and its part of the answer to each request."""
        question: Question = pickle.loads(sealed)
        self._packings = {key: self._packings.get(key, {}) for key in question.live}
        packs = {key: pickle.loads(task) for key, task in question.new.items()}

        def reply(number: int) -> tuple[int, list[Any]]:
            for key, pack in packs.items():
                self._packings[key][number] = pack(self._blocks[number])
            asked = ((self._packings[key][number], request) for key, request in question.requests)
            return number, [
                shard.outline if request is None else shard.sums(request, number)
                for shard, request in asked
            ]

        return pickle.dumps(list(map_ahead(reply, self._blocks, self._n_threads)), protocol=5)


# Dask decides what to spill and what to move by these sizes.
sizeof.register(Block, lambda block: sum(a.nbytes for a in block.arrays.values()))


Value = TypeVar("Value")


def fingerprint(block: Block) -> tuple[int, ...]:
    """Return a quick checksum that ignores the order of the rows, as the posterior does."""
    return len(block), *(int(a.view(np.uint32).sum(dtype=np.uint32)) for a in block.arrays.values())


def checked(block: Block, expected: tuple[int, ...]) -> Block:
    """Return a block, which may have been made anew since its fingerprint, ready for use."""
    if fingerprint(block) != expected:
        raise Error(
            "A partition was lost with its worker, and had other rows when it was computed again. "
            "Fit on input that is the same each time it is read."
        )
    return aligned(block)


def run_checked(task: bytes, block: Block, expected: tuple[int, ...]) -> Any:
    """Run a sealed task on a block."""
    return pickle.loads(task)(checked(block, expected))


def seal(task: Any) -> bytes:
    """Pickle a task with its arrays inside, so that loading it allocates them afresh."""
    return cloudpickle.dumps(task)


def aligned(value: Value) -> Value:
    """Return a block with its arrays aligned, and anything else as it is."""
    if not isinstance(value, Block):
        return value
    copies = {name: a.copy() for name, a in value.arrays.items() if not a.flags.aligned}
    return cast(Value, replace(value, **copies)) if copies else value
