"""Scores sparse rows at the cost of their values, and of the few columns that the members read."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from dpplc._core.trees.scoring import EnsembleScorer
from dpplc.array_types import Doubles, Indices
from dpplc.features.sparse import SparseRows
from dpplc.predictor.members import Member
from dpplc.predictor.terms import Terms

_REACH = 2.0**20  # of a sum of terms


@dataclass(frozen=True, eq=False)
class SparseScorer:
    """Adds up the terms on sparse rows, and hands a narrow dense table to a scorer of its own."""

    terms: Terms | None
    read: Indices  # the places in an extended row that make that table
    scorer: EnsembleScorer

    @classmethod
    def of(cls, model: Any) -> "SparseScorer":
        """Take a `Predictor` whose terms each read one feature."""
        sums = model.n_features + np.arange(0 if model.terms is None else model.n_scored)
        read = np.unique(
            np.concatenate([[0], sums, *(m.warp.sources for _, m in model.each_member)])
        )

        def narrowed(member: Member) -> Member:
            sources = read.searchsorted(member.warp.sources).astype(np.int32)
            return replace(member, warp=replace(member.warp, sources=sources))

        narrow = SimpleNamespace(
            members=[list(map(narrowed, own)) for own in model.members],
            terms=_copying(read.searchsorted(sums)) if len(sums) else None,
            n_features=len(read),
            n_extended=len(read) + len(sums),
            **{name: getattr(model, name) for name in ("calibration", "classes", "anchor")},
        )
        return cls(model.terms, read, EnsembleScorer(narrow))

    def predict_proba(self, X: SparseRows) -> Doubles:
        extended = X if self.terms is None else self.terms.extend(X)
        probabilities = np.empty((len(X), self.scorer.n_classes))
        self.scorer.fill(extended[:, self.read], None, probabilities)
        return probabilities


def _copying(sources: Indices) -> Terms:
    """Return terms whose sum for each class is one of these features."""
    n, ends = len(sources), np.array([-_REACH, _REACH])
    values, zeros = np.kron(np.eye(n), ends[:, None]).astype(np.float32), np.zeros((n, n), "f4")
    return Terms(
        n_curves=n,
        sources=np.column_stack([sources, np.full(n, -1)]).astype(np.int32),
        starts=2 * np.arange(n + 1, dtype=np.int64),
        keys=np.tile(ends, n),
        values=values,
        intercepts=zeros[0],
        exposed=np.empty((0, 2), np.int32),
        means=zeros,
        variances=np.zeros_like(values),
        unseen_variances=zeros,
        gain_variances=zeros[0],
    )
