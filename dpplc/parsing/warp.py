"""The columns that a parse and its hyperplanes see, as piecewise linear maps of the features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.gating import apply_warp
from dpplc.arrays import check_array, require


@dataclass(frozen=True, eq=False)
class Warp:
    """Columns that are each a sum of ramps in one feature.

    Column ``k`` reads the feature ``x = X[:, sources[k]]`` and is::

        offsets[k] + sum(slopes[k, i] * (clip(x, knots[k, i], knots[k, i + 1]) - knots[k, i]))

    It is summed in float64 and rounded once to float32. Unused ramps have a slope of zero.
    """

    sources: NDArray[np.int32]  # (m,)
    offsets: NDArray[np.float32]  # (m,)
    knots: NDArray[np.float32]  # (m, ramps + 1)
    slopes: NDArray[np.float32]  # (m, ramps)

    def __post_init__(self) -> None:
        (m,) = check_array("warp sources", self.sources, np.int32, (None,))
        check_array("warp offsets", self.offsets, np.float32, (m,))
        _, n_ramps = check_array("warp slopes", self.slopes, np.float32, (m, None))
        check_array("warp knots", self.knots, np.float32, (m, n_ramps + 1))
        require(np.all(self.sources >= 0), "warp sources must not be negative")
        require(np.all(np.diff(self.knots) >= 0), "warp knots must be in order")

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    def transform(self, X: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the columns, of shape (rows, m), for scaled rows."""
        require(np.all(self.sources < X.shape[1]), "rows must have each feature that a warp reads")
        return apply_warp(self, np.ascontiguousarray(X, np.float32))

    def take(self, columns: NDArray[np.integer]) -> "Warp":
        """Return the warp of some of the columns."""
        return Warp(*(array[columns] for array in self._arrays()))

    def join(self, other: "Warp") -> "Warp":
        """Return these columns followed by another warp's, which has as many ramps."""
        return Warp(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    def times(self, gains: NDArray[np.float32]) -> "Warp":
        """Return the warp with each column multiplied by its gain."""
        return Warp(self.sources, self.offsets * gains, self.knots, self.slopes * gains[:, None])

    def centered(self, X: NDArray[np.float32]) -> "Warp":
        """Return the warp with each column shifted to a mean of zero on these rows."""
        means = self.transform(X).mean(axis=0, dtype=np.float64)
        return replace(self, offsets=self.offsets - means.astype(np.float32))

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.sources, self.offsets, self.knots, self.slopes
