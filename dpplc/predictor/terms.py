"""Shared terms: the additive part of a model, which all groups have in common."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.terms import added_to_sparse, extend, sum_variances
from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.features.sparse import ScaledRows, SparseRows, with_columns
from dpplc.invariants import check_array, require

# The fields whose last axis is the class.
BY_CLASS = "values", "intercepts", "means", "variances", "unseen_variances", "gain_variances"


@dataclass(frozen=True, eq=False, kw_only=True)
class Terms:
    """Functions of one or two scaled features, each with a value for each scored class.

    Term ``t`` reads the key ``x[sources[t, 0]]``, plus ``PAIR_STRIDE * x[sources[t, 1]]`` if that
    source is not -1. Its ascending ``keys``, and their ``values``, are the rows from ``starts[t]``
    to ``starts[t + 1]``. The first ``n_curves`` terms interpolate between their keys, and are flat
    beyond them. The others look the key up, and give 0 if it is not there.

    An *extended row* is the features, then each class's intercept plus its terms, then the value
    of each (term, class) in ``exposed``. Sums are in float64, and are rounded once to float32.
    """

    n_curves: int
    sources: NDArray[np.int32]  # (terms, 2)
    starts: NDArray[np.int64]  # (terms + 1,)
    keys: Doubles
    values: Singles  # (keys, classes)
    intercepts: Singles  # (classes,)
    exposed: NDArray[np.int32]  # (exposed, 2), in order of their terms
    means: Singles  # (terms, classes), over the training rows; only for explanations
    # The posterior variance of each value, and of the 0 that a key not seen gets. Only intervals
    # use them.
    variances: Singles  # (keys, classes)
    unseen_variances: Singles  # (terms, classes)
    gain_variances: Singles  # (classes,): of a common multiple of them all

    def __post_init__(self) -> None:
        n_terms, _ = check_array("term sources", self.sources, np.int32, (None, 2))
        check_array("term starts", self.starts, np.int64, (n_terms + 1,))
        (n_keys,) = check_array("term keys", self.keys, np.float64, (None,))
        (n_classes,) = check_array("term intercepts", self.intercepts, np.float32, (None,))
        check_array("term values", self.values, np.float32, (n_keys, n_classes))
        check_array("term variances", self.variances, np.float32, (n_keys, n_classes))
        check_array("unseen variances", self.unseen_variances, np.float32, (n_terms, n_classes))
        check_array("gain variances", self.gain_variances, np.float32, (n_classes,))
        check_array("term means", self.means, np.float32, (n_terms, n_classes))
        check_array("exposed terms", self.exposed, np.int32, (None, 2))
        require(0 <= self.n_curves <= n_terms and n_classes > 0, "curves must be among the terms")
        is_cut = self.starts[0] == 0 and self.starts[-1] == n_keys and self.starts.min() >= 0
        sizes = np.diff(self.starts) - (np.arange(n_terms) < self.n_curves)
        require(is_cut and np.all(sizes > 0), "each term must have keys, and each curve two")
        rises = np.diff(self.keys) > 0
        rises[self.starts[1:-1] - 1] = True
        require(rises.all(), "a term's keys must ascend")
        require(np.all(self.sources >= [0, -1]), "term sources must not be negative")
        require(np.all(self.sources[: self.n_curves, 1] < 0), "a curve must read one feature")
        in_range = np.all((self.exposed >= 0) & (self.exposed < [n_terms, n_classes]))
        require(
            in_range and np.all(np.diff(self.exposed[:, 0]) >= 0),
            "exposed terms must be in order",
        )
        spreads = (self.variances, self.unseen_variances, self.gain_variances)
        require(all(np.all(part >= 0) for part in spreads), "term variances must not be negative")

    @property
    def n_classes(self) -> int:
        return len(self.intercepts)

    @property
    def n_added(self) -> int:
        """The columns that an extended row has after the features."""
        return self.n_classes + len(self.exposed)

    def only(self, is_kept: NDArray[np.bool_]) -> "Terms":
        """Return some of the terms, with the same intercepts and none exposed."""
        sizes = np.diff(self.starts)
        keys = np.repeat(is_kept, sizes)
        return replace(
            self,
            n_curves=int(np.count_nonzero(is_kept[: self.n_curves])),
            sources=self.sources[is_kept],
            starts=np.cumsum([0, *sizes[is_kept]], dtype=np.int64),
            keys=self.keys[keys],
            values=self.values[keys],
            exposed=self.exposed[:0],
            means=self.means[is_kept],
            variances=self.variances[keys],
            unseen_variances=self.unseen_variances[is_kept],
        )

    def for_places(self, places: NDArray[np.integer]) -> tuple["Terms", Indices]:
        """Return terms that add only what some of the added columns need, and their new places."""
        slots = np.unique(places[places >= self.n_classes])
        exposed, own = self.exposed[slots - self.n_classes], places[places < self.n_classes]
        classes = np.union1d(own, exposed[:, 1])
        exposed[:, 1] = classes.searchsorted(exposed[:, 1])
        fields = {name: getattr(self, name).take(classes, axis=-1) for name in BY_CLASS}
        return replace(self, exposed=exposed, **fields), np.append(classes, slots).searchsorted(
            places
        )

    def times(self, gains: Floats) -> "Terms":
        """Return the terms with each class's multiplied by its gain."""
        gains = gains.astype(np.float32)
        return replace(
            self,
            values=self.values * gains,
            intercepts=self.intercepts * gains,
            means=self.means * gains,
            variances=self.variances * gains**2,
            unseen_variances=self.unseen_variances * gains**2,
        )

    def extend(self, X: ScaledRows) -> Any:
        """Return the extended rows for scaled ones, sparse if those are."""
        self._check_width(X)
        if isinstance(X, SparseRows):
            require(np.all(self.sources[:, 1] < 0), "sparse rows must have no pairs")
            return with_columns(X, added_to_sparse(self, X.csc, X.fills))
        return extend(self, np.ascontiguousarray(X, np.float32))

    def variance(self, X: ScaledRows) -> Doubles:
        """Return the variance of each row's sum for each class, taking terms as independent."""
        self._check_width(X)
        return sum_variances(self, np.ascontiguousarray(X, np.float32))

    def _check_width(self, X: ScaledRows) -> None:
        require(np.all(self.sources < X.shape[1]), "rows must have each feature that a term reads")
