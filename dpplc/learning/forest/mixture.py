"""Shares a model's parses out among the kinds of tree, as held-out rows prefer."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, permutations

import numpy as np

from dpplc.array_types import Singles
from dpplc.learning.forest.holdout import HoldoutScore, HoldoutScorer
from dpplc.learning.forest.settings import SearchSettings

_PARTS = 4  # finer shares would follow the noise of the held-out rows

_Parts = tuple[int, ...]  # by kind


def choose_mixture(
    votes: Sequence[Singles],
    sizes: Sequence[float],
    on_terms: Sequence[bool],
    totals: Sequence[int],
    parse_gain: float,
    settings: SearchSettings,
    scorer: HoldoutScorer,
    sums: Singles,
) -> tuple[list[int], HoldoutScore]:
    """Return how many parses of each kind to keep, and what is expected of their average.

    Each kind has votes by (turn of the folds, class, row), a number of leaves, and is on the terms
    or not. From the best one alone, a part of the parses moves from one kind to another for as long
    as the loss falls.
    Leaves must pay as they do in growth. Of the ascending ``totals`` of parses, the first is taken
    whose next would save less than the share ``parse_gain`` of the loss for each parse it adds.
    """
    n_parts, kinds = min(_PARTS, totals[0]), range(len(votes))

    def counts(parts: _Parts, total: int) -> list[int]:
        return np.diff(np.cumsum([0, *parts]) * total // n_parts).tolist()

    @cache
    def score(parts: _Parts, total: int) -> HoldoutScore:
        shares = np.array(counts(parts, total), np.float32) / total
        mixed = np.tensordot(shares, votes, 1).astype(np.float32)
        return scorer.of_parses(mixed, sums, total, float(shares @ on_terms))

    def cost(parts: _Parts) -> float:
        n_stages = math.log(np.average(sizes, weights=parts), settings.growth_rate)
        return score(parts, totals[-1]).loss / (1 - settings.least_gain) ** n_stages

    def moved(parts: _Parts, source: int, target: int) -> _Parts:
        return tuple(part - (k == source) + (k == target) for k, part in enumerate(parts))

    options, best = [tuple(n_parts * (k == own) for k in kinds) for own in kinds], None
    while best != (best := min(options, key=cost)):
        options = [best, *(moved(best, *pair) for pair in permutations(kinds, 2) if best[pair[0]])]
    enough = (
        total
        for total, more in pairwise(totals)
        if score(best, more).loss > (1 - parse_gain * (more - total)) * score(best, total).loss
    )
    total = next(enough, totals[-1])
    return counts(best, total), score(best, total)
