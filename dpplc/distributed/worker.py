"""What runs on a worker: checking and packing its blocks, and answering requests for sums."""

import asyncio
import pickle
from collections.abc import Iterator
from dataclasses import replace
from types import MethodType
from typing import Any, TypeAlias, TypeVar, cast

import cloudpickle
import numpy as np
from dask.sizeof import sizeof
from dask.typing import Key
from distributed import Worker, get_worker

from dpplc.errors import Error
from dpplc.rowstore.blocks import Block, Grouping
from dpplc.sampling.shards import Outline, Part, Request, Shard

OPERATION = "dpplc_sums"

# The number and the Dask key of each shard that a worker is asked about.
ShardKeys: TypeAlias = list[tuple[int, Key]]

# Dask decides what to spill and what to move by these sizes.
sizeof.register(Block, lambda block: sum(a.nbytes for a in block.arrays.values()))
sizeof.register(Shard, lambda shard: shard.strips.nbytes)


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


def pack_and_serve(grouping: Grouping, positive_class: int, block: Block) -> Shard:
    """Pack a block, and make sure that this worker answers requests for sums."""
    worker = get_worker()
    worker.handlers[OPERATION] = MethodType(_answer, worker)
    return grouping.pack(positive_class, block)


async def _answer(worker: Worker, question: bytes) -> bytes:
    """Return the parts of the shards asked for by number, less any that are no longer here."""
    request, keys = pickle.loads(question)
    loop, n_threads = asyncio.get_running_loop(), min(worker.state.nthreads, len(keys))
    # Off the event loop, which must stay free to tell the scheduler that the worker lives.
    jobs = [
        loop.run_in_executor(worker.executor, _parts, worker, request, keys[first::n_threads])
        for first in range(n_threads)
    ]
    return pickle.dumps([part for job in jobs for part in await job], protocol=5)


def _parts(
    worker: Worker, request: Request | None, keys: ShardKeys
) -> list[tuple[int, Part | Outline]]:
    shards: Iterator[tuple[int, Any]] = (
        (number, aligned(worker.data.get(key))) for number, key in keys
    )
    return [
        (number, shard.outline if request is None else shard.sums(request, number))
        for number, shard in shards
        if shard is not None
    ]


def seal(task: Any) -> bytes:
    """Pickle a task with its arrays inside, so that loading it allocates them afresh."""
    return cloudpickle.dumps(task)


def aligned(value: Value) -> Value:
    """Return a block or a shard with its arrays aligned, and anything else as it is."""
    if not isinstance(value, Block | Shard | Outline):
        return value
    arrays = {name: a for name, a in vars(value).items() if isinstance(a, np.ndarray)}
    copies: dict[str, Any] = {
        name: array.copy() for name, array in arrays.items() if not array.flags.aligned
    }
    if isinstance(value, Shard) and (outline := aligned(value.outline)) is not value.outline:
        copies["outline"] = outline
    return cast(Value, replace(cast(Any, value), **copies)) if copies else value
