"""What runs on a worker: checking and packing its blocks, and answering requests for sums."""

import pickle
from dataclasses import replace
from typing import Any, TypeVar, cast

import cloudpickle
import numpy as np
from dask.sizeof import sizeof

from dpplc.errors import Error
from dpplc.rowstore.blocks import Block, map_blocks
from dpplc.sampling.shards import Shard


class ShardServer:
    """An actor that packs some blocks, and answers requests from their shards.

    ``expected`` has each block's fingerprint, by its number.
    """

    def __init__(
        self, pack: bytes, expected: dict[int, tuple[int, ...]], n_threads: int, *blocks: Block
    ) -> None:
        def packed(number_and_block: tuple[int, Block]) -> tuple[int, Shard]:
            number, block = number_and_block
            return number, run_checked(pack, block, expected[number])

        self._n_threads = min(n_threads, len(blocks))
        numbered = zip(expected, blocks, strict=True)
        self.shards = list(map_blocks(packed, numbered, self._n_threads))

    def answer(self, question: bytes) -> bytes:
        """Return each shard's number and its parts of some requests; with None, its outline."""
        requests = pickle.loads(question)

        def reply(numbered: tuple[int, Shard]) -> tuple[int, Any]:
            number, shard = numbered
            if requests is None:
                return number, shard.outline
            return number, [shard.sums(request, number) for request in requests]

        return pickle.dumps(list(map_blocks(reply, self.shards, self._n_threads)), protocol=5)


# Dask decides what to spill and what to move by these sizes.
sizeof.register(Block, lambda block: sum(a.nbytes for a in block.arrays.values()))
sizeof.register(ShardServer, lambda server: sum(s.strips.nbytes for _, s in server.shards))


Value = TypeVar("Value")


def fingerprint(block: Block) -> tuple[int, ...]:
    """Return a quick checksum that ignores the order of the rows, as the posterior does."""
    return len(block), *(int(a.view(np.uint32).sum(dtype=np.uint32)) for a in block.arrays.values())


def run_checked(task: bytes, block: Block, expected: tuple[int, ...]) -> Any:
    """Run a sealed task on a block, which may have been made anew since its fingerprint."""
    if fingerprint(block) != expected:
        raise Error(
            "A partition was lost with its worker, and had other rows when it was computed again. "
            "Fit on input that is the same each time it is read."
        )
    return pickle.loads(task)(aligned(block))


def seal(task: Any) -> bytes:
    """Pickle a task with its arrays inside, so that loading it allocates them afresh."""
    return cloudpickle.dumps(task)


def aligned(value: Value) -> Value:
    """Return a block with its arrays aligned, and anything else as it is."""
    if not isinstance(value, Block):
        return value
    copies = {name: a.copy() for name, a in value.arrays.items() if not a.flags.aligned}
    return cast(Value, replace(value, **copies)) if copies else value
