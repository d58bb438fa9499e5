"""The part of a model that turns scaled rows into probabilities.

A class's *pooled* probability is the average over its members of Σ gate weight · Φ(t), with ``t``
as in `Moments`. A `Calibration` turns those into the classes' probabilities. With none, two
classes take the pooled probability as it is, and more normalise ``pooled + SHARE_FLOOR``.

Of more than two classes, one may be the *anchor*. Its log odds are those of its own pooled
probability, plus its offset, and the others share what it leaves as above. So it is monotone
wherever its own members are, whatever its rivals do.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc._core.trees.scoring import EnsembleScorer
from dpplc.invariants import require
from dpplc.partition.calibration import Calibration
from dpplc.partition.gates import Gate, GivenGate
from dpplc.partition.odds import OddsShift
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.threads import cached_property, count_threads

Codes: TypeAlias = NDArray[np.int32] | None


_CHUNK_ROWS = 2048
SURE = 1e-15  # a probability nearer than this to 0 or 1 is lost to rounding


def probit_score(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return Φ⁻¹ of probabilities, which stops short of infinity."""
    return ndtri(probabilities.clip(SURE, 1 - SURE))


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
    on_terms: bool = True  # whether it adds the sum of any shared terms to its margins

    def __post_init__(self) -> None:
        n_groups, width = self.moments.means.shape
        require(self.gate.n_groups <= n_groups, "each group of a gate must have moments")
        for part in (self.gate, self.warp):
            if part is not None and not isinstance(part, GivenGate):
                require(part.n_columns == width - 1, "a parse must have its weights' columns")

    def columns(self, X: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the columns that this member sees, with no intercept, for scaled rows."""
        return X if self.warp is None else self.warp.transform(X)

    def shifted(self, gain: float, intercept: float) -> "Member":
        """Return the member whose every hyperplane is multiplied by a gain, and then raised."""
        posterior, factor = self.posterior, np.float32(gain)

        def moved(weights: NDArray[np.float32]) -> NDArray[np.float32]:
            weights = weights * factor
            weights[..., -1] += np.float32(intercept)
            return weights

        spreads = {
            name: array * factor
            for name in ("base_scale", "deviations", "deviation_scale")
            if (array := getattr(posterior, name)) is not None
        }
        weights, mean = moved(posterior.piece_weights), moved(posterior.base_mean)
        return replace(
            self,
            moments=Moments(moved(self.moments.means), self.moments.factors * factor),
            posterior=replace(posterior, piece_weights=weights, base_mean=mean, **spreads),
        )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members of each class, and the rule that joins them.

    Two classes have one tuple of members, for the second class; more have one each. With shared
    ``terms``, members read extended rows, and most add their class's sum to each margin.
    """

    n_features: int
    members: tuple[tuple[Member, ...], ...]  # by class, then by parse
    calibration: Calibration | None = None
    terms: Terms | None = None
    anchor: int | None = None

    def __post_init__(self) -> None:
        require(len(self.members) not in (0, 2), "two classes must share one tuple of members")
        require(all(self.members), "each class must have a member")
        if self.anchor is not None:
            require(self.n_classes > max(self.anchor, 2) and self.anchor >= 0, "no such anchor")
        if self.calibration is not None:
            fits = len(self.calibration.offsets) == len(self.members)
            require(fits, "a calibration must have an offset for each tuple of members")
        n_sources = self.n_features
        if self.terms is not None:
            fits = self.terms.n_classes == len(self.members)
            require(fits and np.all(self.terms.sources < n_sources), "terms must match the model")
            n_sources += self.terms.n_added
        for member in (member for parses in self.members for member in parses):
            if member.warp is None:
                fits = self.terms is None and member.moments.means.shape[1] == self.n_features + 1
            else:
                fits = bool(np.all(member.warp.sources < n_sources))
            require(fits, f"each member must read the model's {self.n_features} features")

    @property
    def n_classes(self) -> int:
        return max(2, len(self.members))

    @cached_property
    def scorer(self) -> EnsembleScorer:
        """The members, laid out for the compiled kernel."""
        return EnsembleScorer(
            self.n_features, self.members, self.calibration, self.terms, self.anchor
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Leave out the scorer, which holds pointers."""
        return Ensemble, (self.n_features, self.members, self.calibration, self.terms, self.anchor)

    def shifted(self, shift: OddsShift) -> "Ensemble":
        """Return the ensemble whose margins, with any terms in them, are shifted."""
        by_class = zip(self.members, shift.gains.tolist(), shift.intercepts.tolist(), strict=True)
        members = tuple(tuple(m.shifted(gain, b) for m in own) for own, gain, b in by_class)
        return replace(self, members=members, terms=self.terms and self.terms.times(shift.gains))

    def extended(self, X: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """Return the rows that members read, and each one's sum of terms for each scored class."""
        if self.terms is None:
            return X, np.zeros((len(X), len(self.members)))
        X = self.terms.extend(X)
        return X, X[:, self.n_features : self.n_features + len(self.members)].astype(np.float64)

    def predict_proba(
        self,
        X: NDArray[np.float32],
        groups: NDArray[np.int32] | None = None,
        n_jobs: int | None = 1,
    ) -> NDArray[np.float64]:
        """Return the probabilities, of shape (rows, classes), of scaled rows.

        ``groups`` holds each row's given group, or -1 if unseen; None means all unseen.
        """
        X = np.ascontiguousarray(X, np.float32)
        codes = None if groups is None else np.ascontiguousarray(groups, np.int32)
        probabilities, scorer = np.empty((len(X), self.n_classes)), self.scorer

        def fill(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROWS)
            scorer.fill(X[rows], None if codes is None else codes[rows], probabilities[rows])

        starts = range(0, len(X), _CHUNK_ROWS)
        if len(starts) > 1 and (n_threads := count_threads(n_jobs)) > 1:
            with ThreadPoolExecutor(n_threads) as pool:
                list(pool.map(fill, starts))
        else:
            for start in starts:
                fill(start)
        return probabilities

    def combine(
        self, pooled: NDArray[np.floating], sums: NDArray[np.floating] | None = None
    ) -> NDArray[np.float64]:
        """Turn pooled probabilities and any sums of terms, on the last axis, into the classes'."""
        probabilities = np.zeros((*pooled.shape[:-1], self.n_classes))
        np.clip(pooled, 0, 1, out=probabilities[..., -len(self.members) :])
        if sums is not None:
            sums = np.ascontiguousarray(sums, np.float32).reshape(-1, len(self.members))
        self.scorer.link_rows(probabilities.reshape(-1, self.n_classes), sums)
        return probabilities
