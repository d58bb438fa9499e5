"""Training rows made straight from arrays."""

import numpy as np

from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import UNKNOWN, Feature
from dpplc.features.scaling import Scaling
from dpplc.features.weights import Weighing
from dpplc.fitting.progress import Monitor
from dpplc.fitting.training import Training
from dpplc.rowstore.blocks import Block, join_blocks
from dpplc.rowstore.in_memory import MemoryStore
from dpplc.rowstore.preparation import Preparation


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


def preparation_of(training, n_coded=0):
    """Describe rows that are already scaled, whose first ``n_coded`` columns are codes."""
    kinds = [("category", "code", UNKNOWN)] * n_coded
    kinds += [("number", "number", 0)] * (training.n_features - n_coded)
    encoding = Encoding(
        tuple(Source(f"x{k}", kind) for k, (kind, _, _) in enumerate(kinds)),
        tuple(Feature(f"x{k}", kind, fill=fill) for k, (_, kind, fill) in enumerate(kinds)),
    )
    counts, ones = training.class_counts, np.ones(training.n_features)
    weighing = Weighing(None, *np.ones((2, len(counts))))
    parts = np.arange(len(counts)), counts, None, encoding, Scaling(0 * ones, ones), weighing
    return Preparation(*parts, is_weighted=False, has_terms=True, positive=len(counts) - 1)


class ThroughPython:
    """Rows in memory that are asked as those on disk are, and that note each request's kind."""

    def __init__(self, rows):
        self.rows, self.census, self.cancel, self.kinds = rows, rows.census, rows.cancel, []

    def sums(self, request):
        self.kinds.append(request.kind)
        return self.rows.sums(request)
