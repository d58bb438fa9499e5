"""Puts the rows of a fit on the workers, as blocks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, Future, get_client

from dpplc.chunks import CHUNK_CELLS, choose_rows
from dpplc.distributed.partitions import (
    Carried,
    carry,
    compare_indexes,
    cut_to_match,
    n_rows_of,
    partitions,
    recut,
    unpack,
)
from dpplc.distributed.store import ClusterStore, RemoteBlocks
from dpplc.distributed.waiting import in_use, results, worker_threads
from dpplc.errors import Error
from dpplc.features.learning import ColumnRoles
from dpplc.readers.inputs import as_table
from dpplc.readers.pairing import is_dask, other_order
from dpplc.rowstore.batches import (
    Batch,
    BatchStream,
    Beside,
    SurveyedRows,
    join_surveyed,
    merge_counts,
    survey,
)
from dpplc.rowstore.blocks import Block
from dpplc.rowstore.budget import Budget
from dpplc.rowstore.preparation import Preparation, Preparer, prepare_blocks

# A file is cut into this many blocks or more, whatever the workers: blocks decide the draws.
_BLOCKS_TO_SHARE = 24

Loaded = Iterator[tuple[Preparation, ClusterStore]]


@contextmanager
def load_collection(X: Any, beside: Beside, preparer: Preparer) -> Loaded:
    """Turn each partition of a Dask collection into a block, on the worker that has it."""
    client = _current_client()
    with in_use(client):
        preparation, futures = _prepare(client, X, beside, preparer)
        with closing(ClusterStore(RemoteBlocks(client, futures, resend=None))) as store:
            yield preparation, store


@contextmanager
def load_stream(stream: BatchStream, preparer: Preparer, budget: Budget) -> Loaded:
    """Read a file here and deal its blocks out, so that the workers need not see the file."""
    client = _current_client()
    with in_use(client):
        preparation = preparer.learn(*survey(stream, preparer.max_cells), stream.visit)
        share = preparation.n_rows * preparation.width // _BLOCKS_TO_SHARE
        sizes = preparation.block_sizes(min(budget.block_cells, max(share, CHUNK_CELLS)))

        def send(numbers: Collection[int]) -> dict[int, Future]:
            worker_threads(client)
            return {
                number: client.scatter(block, hash=False)
                for number, block in enumerate(prepare_blocks(stream, preparation, sizes))
                if number in numbers
            }

        futures = list(send(range(len(sizes))).values())
        with closing(ClusterStore(RemoteBlocks(client, futures, resend=send))) as store:
            yield preparation, store


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError as cause:
        raise Error(
            "Fitting a Dask collection needs a cluster. Start a distributed.Client first, or "
            "pass X.compute() to fit in memory."
        ) from cause


def _prepare(
    client: Client, X: Any, beside: Beside, preparer: Preparer
) -> tuple[Preparation, list[Future]]:
    """Return the preparation and the blocks. The raw partitions are let go on return."""
    rows, beside = carry(X, **beside)
    parts, sizes = _held(client, rows, "X")
    columns = [_beside(client, cells, name, parts, sizes) for name, cells in beside.items()]
    starts = np.cumsum([0, *sizes]).tolist()

    def each(
        function: Callable[..., Any], numbers: Sequence[int], *more: Sequence[Any]
    ) -> list[Future]:
        chosen = ([items[number] for number in numbers] for items in (starts, parts, *columns))
        return client.map(partial(_on_batch, function, preparer.roles), *chosen, *more, pure=False)

    filled = np.flatnonzero(sizes).tolist()
    part_counts = results(client, each(Batch.count_labels, filled))
    counted = merge_counts(part_counts).settled()
    n_labelled = {
        k: int(part.class_counts.sum()) for k, part in zip(filled, part_counts, strict=True)
    }
    used = [number for number in filled if n_labelled[number]]
    n_kept = max(1, preparer.max_cells // _n_columns(X))
    chosen = choose_rows([n_labelled[number] for number in used], n_kept)
    sample = join_surveyed(results(client, each(_sample, used, chosen)))
    preparation = preparer.learn(
        counted, sample, lambda task: results(client, each(partial(Batch.run, task=task), used))
    )
    return preparation, each(partial(_block, preparation), used)


def _held(client: Client, collection: Any, name: str) -> tuple[list[Future], list[int]]:
    """Return a collection's partitions on the workers, and the rows in each."""
    parts = client.compute(partitions(collection, name))
    return parts, results(client, client.map(n_rows_of, parts, pure=False))


def _beside(
    client: Client, cells: Any, name: str, parts: list[Future], sizes: list[int]
) -> list[Future | Carried | None]:
    """Return labels, ids or weights on the workers, cut as the rows are."""
    if cells is None or isinstance(cells, Carried):
        return [cells] * len(sizes)
    if is_dask(cells):
        cut = client.compute(recut(*_held(client, cells, name), name, sizes))
    else:
        cut = client.compute(cut_to_match(cells, name, sizes))
    if hasattr(cells, "loc"):
        compared = results(client, client.map(compare_indexes, parts, cut, pure=False))
        if any(differ for differ, _ in compared) and sum(gap for _, gap in compared) % 2**64 == 0:
            raise other_order(name, "X")
    return cut


def _n_columns(X: Any) -> int:
    return X.shape[1] if X.ndim == 2 else 1


def _on_batch(
    function: Callable[..., Any],
    roles: ColumnRoles,
    start: int,
    X: Any,
    y: Any,
    ids: Any,
    weights: Any,
    units: Any,
    *more: Any,
) -> Any:
    X, *beside = unpack(X, y, ids, weights, units)
    table = as_table(X)
    table = replace(table, origin=replace(table.origin, positions=range(start, start + len(table))))
    return function(Batch.of(table, roles, *beside), *more)


def _sample(batch: Batch, rows: np.ndarray) -> SurveyedRows:
    sample = batch.surveyed().take(rows)
    # Joining drops the categories that these rows do not use, which could be most of a column.
    return join_surveyed([sample, sample.take(slice(0))])


def _block(preparation: Preparation, batch: Batch) -> Block:
    read, n_rows = preparation.reader(batch)
    return read(slice(0, n_rows))
