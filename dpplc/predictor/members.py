"""One class against the rest, under one parse."""

from dataclasses import dataclass, replace

import numpy as np

from dpplc.array_types import Floats, Singles
from dpplc.invariants import check_array, require
from dpplc.predictor.gates import Gate, GivenGate
from dpplc.predictor.warp import Warp


@dataclass(frozen=True, eq=False)
class Moments:
    """A Gaussian for each group's weights, the intercept last.

    With a 1 appended to the row, a group's probability is ``Φ(t)``, where::

        t = means[j] @ x / sqrt(1 + sum((factors[j] @ x) ** 2))

    At rank 0 that is a plain hyperplane.
    """

    means: Singles  # (groups, m + 1)
    factors: Singles  # (groups, rank, m + 1)

    def __post_init__(self) -> None:
        n_groups, width = check_array("weight means", self.means, np.float32, (None, None))
        check_array("weight factors", self.factors, np.float32, (n_groups, None, width))

    @classmethod
    def exact(cls, weights: Floats) -> "Moments":
        """Return the moments of weights, of shape (groups, m + 1), that have no variance."""
        factors = np.empty((len(weights), 0, weights.shape[1]), np.float32)
        return cls(np.ascontiguousarray(weights, np.float32), factors)

    @classmethod
    def gaussian(cls, means: Floats, covariances: Floats) -> "Moments":
        """Return the moments of these means and covariances, which may be singular."""
        variances, axes = np.linalg.eigh(covariances)
        factors = np.sqrt(np.maximum(variances, 0))[:, :, None] * axes.swapaxes(1, 2)
        return cls(*(np.ascontiguousarray(part, np.float32) for part in (means, factors)))


@dataclass(frozen=True, eq=False)
class Member:
    """The warp gives a row its columns, the gate its groups, and their moments its probability."""

    warp: Warp
    gate: Gate
    moments: Moments
    on_terms: bool = True  # whether it adds the sum of any shared terms to its margins

    def __post_init__(self) -> None:
        (n_groups, width), m = self.moments.means.shape, self.warp.n_columns
        require(self.gate.n_groups <= n_groups, "each group of a gate must have moments")
        fits = isinstance(self.gate, GivenGate) or self.gate.n_columns == m
        require(fits and width == m + 1, "a parse must have its weights' columns")

    def shifted(self, gain: float, intercept: float) -> "Member":
        """Return the member whose every hyperplane is multiplied by a gain, and then raised."""
        means = shifted_planes(self.moments.means, gain, intercept)
        return replace(self, moments=Moments(means, self.moments.factors * gain))


def shifted_planes(planes: np.ndarray, gain: float, intercept: float) -> np.ndarray:
    planes = planes * gain
    planes[..., -1] += intercept
    return planes
