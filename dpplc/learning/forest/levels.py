"""Finds a category whose levels differ in their slopes, so that they can be a parse's groups."""

from dataclasses import dataclass

import numpy as np

from dpplc.array_types import Floats, Indices, Singles
from dpplc.features.feature import RARE, UNKNOWN
from dpplc.learning.forest.settings import ColumnSettings
from dpplc.predictor.warp import Warp
from dpplc.sampling.probit import derivatives


@dataclass(frozen=True, eq=False)
class LevelParse:
    """One column that is a category's code, counted from `RARE`, and where to cut it."""

    warp: Warp
    edges: Singles

    @classmethod
    def of(cls, source: int, codes: Floats, most_groups: int, fewest_rows: int) -> "LevelParse":
        """Give each common level a group. New levels share one, as do the rare ones between two."""
        counts = np.bincount(codes[codes >= 0].astype(np.intp))
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest_rows)]
        edges = np.empty(0)
        for count in (len(commonest), (most_groups - 2) // 2):  # a level may need two edges
            own = commonest[:count]
            edges = np.unique(np.concatenate([[-0.5], own - 0.5, own[own < len(counts) - 1] + 0.5]))
            if len(edges) < most_groups:
                break
        ends = np.array([UNKNOWN, len(counts)], np.float64)
        warp = Warp.of_curves([source], [(ends, ends)]).with_curves({0: (ends, ends - RARE)})
        return cls(warp, (edges - RARE).astype(np.float32))


def slope_spreads(
    codes: Floats,
    columns: Singles,
    signs: Floats,
    sums: Floats,
    weights: Floats,
    settings: ColumnSettings,
) -> Floats:
    """Return the variance that each category's own slopes would add to the margin, or 0.

    ``codes`` has a column for each. A (level, column) has a score test on the terms' residuals,
    and a category counts only if the sum of its tests is clearly above chance.
    """
    slopes, curvatures = derivatives(np.clip(signs * sums, -8, 8))
    slopes, curvatures = weights * signs * slopes, weights * curvatures + 1e-9
    columns = columns - (curvatures @ columns / curvatures.sum()).astype(np.float32)
    variances, axes = np.linalg.eigh((columns.T * curvatures) @ columns / curvatures.sum())
    is_kept = variances > 1e-3 * variances.max(initial=1e-6)
    columns = columns @ (axes[:, is_kept] / np.sqrt(variances[is_kept])).astype(np.float32)
    pulls, holds = (part.astype(np.float32)[:, None] for part in (slopes, curvatures))
    by_row = np.hstack([pulls, holds, columns * pulls, columns * holds, columns**2 * holds])
    spreads = np.zeros(codes.shape[1])
    for k, own in enumerate(codes.T):
        sums = _sums_by(own.astype(np.intp) - UNKNOWN, by_row)
        pull, hold, (scores, firsts, seconds) = (
            sums[:, :1],
            sums[:, 1:2],
            np.split(sums[:, 2:], 3, 1),
        )
        # A level's own effect is in the terms, so its columns are taken about their means.
        means = firsts / (hold + 1e-9)
        scores, noise = scores - means * pull, np.maximum(seconds - means * firsts, 0)
        excess = ((scores**2 - noise) / (noise + 1)).sum(axis=1)
        if excess.sum() > settings.level_margin * np.linalg.norm(excess):
            spreads[k] = excess.sum() / curvatures.sum()
    return spreads


def _sums_by(groups: Indices, values: Singles) -> Floats:
    from scipy.sparse import csr_array

    ones, rows = np.ones(len(groups), np.float32), np.arange(len(groups) + 1)
    return csr_array((ones, groups, rows)).T @ values
