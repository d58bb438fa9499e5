"""The part of a model that turns scaled rows into probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dpplc.arrays import check_array, require
from dpplc.parsing.gates import Gate, GivenGate
from dpplc.parsing.warp import Warp
from dpplc.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Moments:
    """A Gaussian for each group's weights, the intercept last.

    With a 1 appended to the row, a group's probability is ``Φ(t)``, where::

        t = means[j] @ x / sqrt(1 + sum((factors[j] @ x) ** 2))

    At rank 0 that is a plain hyperplane.
    """

    means: NDArray[np.float32]  # (groups, m + 1)
    factors: NDArray[np.float32]  # (groups, rank, m + 1)

    def __post_init__(self) -> None:
        n_groups, width = check_array("weight means", self.means, np.float32, (None, None))
        check_array("weight factors", self.factors, np.float32, (n_groups, None, width))
        require(width > 0, "weights must have an intercept")

    @classmethod
    def exact(cls, weights: NDArray[np.floating]) -> "Moments":
        """Return the moments of weights, of shape (groups, m + 1), that have no variance."""
        factors = np.empty((len(weights), 0, weights.shape[1]), np.float32)
        return cls(np.ascontiguousarray(weights, np.float32), factors)

    @classmethod
    def gaussian(cls, means: NDArray[np.floating], covariances: NDArray[np.floating]) -> "Moments":
        """Return the moments of these means and covariances, which may be singular."""
        variances, axes = np.linalg.eigh(covariances)
        factors = np.sqrt(np.maximum(variances, 0))[:, :, None] * axes.swapaxes(1, 2)
        return cls(*(np.ascontiguousarray(part, np.float32) for part in (means, factors)))


@dataclass(frozen=True, eq=False)
class Member:
    """One class against the rest, under one parse.

    The gate, the moments and the posterior all see the warp's columns, or the scaled features
    themselves if there is no warp.
    """

    gate: Gate
    moments: Moments
    posterior: Posterior
    warp: Warp | None = None

    def __post_init__(self) -> None:
        n_groups, width = self.moments.means.shape
        require(self.gate.n_groups <= n_groups, "each group of a gate must have moments")
        for part in (self.gate, self.warp):
            if part is not None and not isinstance(part, GivenGate):
                require(part.n_columns == width - 1, "a parse must have its weights' columns")

    def columns(self, X: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the columns that this member sees, with no intercept, for scaled rows."""
        return X if self.warp is None else self.warp.transform(X)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members of each class, and the rule that joins them.

    Two classes have one tuple of members, for the second class; more have one each.
    """

    n_features: int
    members: tuple[tuple[Member, ...], ...]  # by class, then by parse

    def __post_init__(self) -> None:
        require(len(self.members) not in (0, 2), "two classes must share one tuple of members")
        require(all(self.members), "each class must have a member")
        for member in (member for parses in self.members for member in parses):
            if member.warp is None:
                fits = member.moments.means.shape[1] == self.n_features + 1
            else:
                fits = bool(np.all(member.warp.sources < self.n_features))
            require(fits, f"each member must read the model's {self.n_features} features")

    @property
    def n_classes(self) -> int:
        return max(2, len(self.members))

    def predict_proba(
        self, X: NDArray[np.float32], groups: NDArray[np.int32] | None = None, n_threads: int = 1
    ) -> NDArray[np.float64]:
        """Return the probabilities, of shape (rows, classes), of scaled rows.

        ``groups`` holds each row's given group, or -1 if unseen; None means all unseen.
        """
        scores = np.zeros((len(X), len(self.members)))
        for k, parses in enumerate(self.members):
            for member in parses:
                columns = member.columns(X)
                design = np.column_stack([columns, np.ones(len(X))])
                gate, moments = member.gate, member.moments
                if isinstance(gate, GivenGate):
                    codes = np.full(len(X), -1) if groups is None else groups
                    shares = [
                        (j, np.flatnonzero(codes == j), 1) for j in np.unique(codes) if j >= 0
                    ]
                    new = np.flatnonzero(codes < 0)
                    shares += [(gate.n_known + i, new, w) for i, w in enumerate(gate.unseen)]
                else:
                    shares = gate.shares(columns)
                for j, rows, weights in shares:
                    spread = np.square(design[rows] @ moments.factors[j].T).sum(axis=1)
                    t = design[rows] @ moments.means[j] / np.sqrt(1 + spread)
                    scores[rows, k] += weights * ndtr(t) / len(parses)
        return self.combine(scores)

    def combine(self, pooled: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn each class's average over gates and parses, on the last axis, into probabilities."""
        if len(self.members) == 1:
            return np.concatenate([1 - pooled, pooled], axis=-1)
        pooled = np.maximum(pooled, 1e-30)
        return pooled / pooled.sum(axis=-1, keepdims=True)
