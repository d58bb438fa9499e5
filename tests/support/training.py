"""Training rows made straight from arrays."""

import numpy as np

from dpplc.fitting.progress import Monitor
from dpplc.fitting.training import Training
from dpplc.rowstore.blocks import Block, join_blocks
from dpplc.rowstore.in_memory import MemoryStore


def store_of(blocks):
    return MemoryStore(join_blocks(blocks).take, list(map(len, blocks)))


def training_of(X, codes, groups=None, n_threads=1):
    """Return training rows that are already scaled and coded."""
    block = Block(X, codes.astype(np.int32), None if groups is None else groups.astype(np.int32))
    n_groups = 0 if groups is None else int(groups.max()) + 1
    store = store_of([block])
    return Training(
        store, np.bincount(codes), X.shape[1], n_groups, n_threads=n_threads, monitor=Monitor()
    )


class ThroughPython:
    """Rows in memory that are asked as those on disk are, and that note each request's kind."""

    def __init__(self, rows):
        self.rows, self.census, self.cancel, self.kinds = rows, rows.census, rows.cancel, []

    def sums(self, request):
        self.kinds.append(request.kind)
        return self.rows.sums(request)
