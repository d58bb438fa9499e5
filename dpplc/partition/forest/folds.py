"""Grows each parse on part of the rows, and tries its every stage on the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.scoring import EnsembleScorer
from dpplc.partition.forest.growth import grow
from dpplc.partition.forest.leaves import Leaves
from dpplc.partition.forest.selection import select_features, with_hinges
from dpplc.partition.gates import TreeGate
from dpplc.partition.warp import Warp
from dpplc.sampling.moments import Moments

# Half-widths of a soft cut, in standard deviations of its leaf's rows across it.
SOFTNESS = (0.15, 0.4, 0.8)
N_FOLDS = 4
HELD_OUT_ROWS = 3000


@dataclass(frozen=True)
class TreeSnapshot:
    """One size of one parse, for one class."""

    warp: Warp
    gate: TreeGate
    scales: NDArray[np.float64]  # of the base measure, by column; the intercept's is last
    held_out: NDArray[np.float32]  # (softness, rows): the probabilities of its held-out rows


class _Fit(NamedTuple):
    """What an EnsembleScorer reads of a member."""

    gate: TreeGate
    moments: Moments
    warp: None = None


def draw_folds(codes: NDArray[np.int32], rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """Return disjoint sets of rows to hold out, each with its share of each class.

    A small table needs all its rows to judge by, so it has ``N_FOLDS`` sets. A large one has
    fewer, and then more parses share each, whose average is more like the whole model's.
    """
    shuffled = rng.permutation(len(codes))
    counts = np.bincount(codes)
    rows = shuffled[counts[codes[shuffled]] > 1]  # a class's only row is needed to learn from
    rows = rows[np.argsort(codes[rows], kind="stable")]
    # Rows of one dominant class tell little, so such a table counts as a smaller one.
    n_telling = min(len(rows), 10 * (len(codes) - counts.max()))
    n_folds = (
        N_FOLDS if n_telling < 2 * HELD_OUT_ROWS else 2 if n_telling < 5 * HELD_OUT_ROWS else 1
    )
    n_parts = max(N_FOLDS, n_folds * n_telling // HELD_OUT_ROWS)
    return [np.sort(rows[fold::n_parts]) for fold in range(n_folds)]


def softened(gate: TreeGate, softness: float) -> TreeGate:
    """Return the gate with each width multiplied by the softness."""
    return replace(gate, widths=gate.widths * np.float32(softness))


@dataclass(frozen=True)
class FoldFit:
    """One class against the rest, on the rows that one parse learns from and those it holds out."""

    X: NDArray[np.float32]
    positive: NDArray[np.bool_]
    X_held_out: NDArray[np.float32]
    sigma: float | None
    rng: np.random.Generator
    check: Callable[[], None]  # raises if the fit is to stop

    def linear(self, clipped: Warp) -> TreeSnapshot:
        """Return the plain linear model."""
        (stage,) = self._stages(select_features(clipped, self.X, self.positive, self.rng), 1)
        return stage

    def tree(self, base: Warp, max_groups: int, *, hinged: bool) -> list[TreeSnapshot]:
        """Return the stages of a tree on these columns, from one group up."""
        warp = select_features(base, self.X, self.positive, self.rng)
        if hinged:
            warp = with_hinges(warp, self.X, self.positive, self.rng)
        return self._stages(warp, max_groups)

    def _stages(self, warp: Warp, max_groups: int) -> list[TreeSnapshot]:
        leaves = Leaves(warp.transform(self.X), self.positive, self.sigma)
        held_out = warp.transform(self.X_held_out)
        stages = []
        for gate in grow(leaves, max_groups, self.rng):
            self.check()
            stages.append(
                TreeSnapshot(warp, gate, np.sqrt(leaves.variances), _try(gate, leaves, held_out))
            )
        return stages


def _try(gate: TreeGate, leaves: Leaves, columns: NDArray[np.float32]) -> NDArray[np.float32]:
    moments = Moments(leaves.means, leaves.roots)
    tried = SOFTNESS if len(leaves) > 1 else SOFTNESS[:1]
    probabilities = np.empty((len(tried), len(columns), 2))
    for softness, out in zip(tried, probabilities, strict=True):
        fit = _Fit(softened(gate, softness), moments)
        EnsembleScorer(gate.n_columns, [[fit]], None).fill(columns, None, out)
    positives = probabilities[:, :, 1].astype(np.float32)
    return np.broadcast_to(positives, (len(SOFTNESS), len(columns)))
