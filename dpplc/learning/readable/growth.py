"""Grows the readable tree: proposes and places cuts, best first, while the evidence pays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.planes import Plane, ProbitRows
from dpplc._core.trees.short_cuts import Proposer, best_threshold, positions
from dpplc.array_types import Doubles, Singles
from dpplc.learning.forest.settings import GrowthSettings
from dpplc.learning.readable.tree import Branch, Cut, Node, Rows, substitute


@dataclass(frozen=True)
class ReadableSearch:
    """The tuned values of the search."""

    max_terms: int = 3  # a rule on more columns than this is not readable
    most_weight: float = 1e6  # a larger sum of weights would leave the precisions singular
    # A piece must also save this share of a single plane's loss, and at least a few nats.
    min_gain_share: float = 0.005
    min_gain: float = 3.0
    min_leaf_rows: int = 20  # fewer are separated by chance
    # Those of its values that steer the search for a cut, which is hard.
    proposals: GrowthSettings = GrowthSettings(  # noqa: RUF009  (it is frozen)
        axis_share=1.0, n_edges=8, search_rows=800, side_prior=10.0, sharper_by=math.inf
    )
    # Each proposal and each adjustment costs two fits, and each round of pruning one a piece.
    n_proposals: int = 3
    n_adjustments: int = 2
    hopeless: float = 5.0  # nats; a proposed cut that loses more is not adjusted
    max_rounds: int = 4
    merge_screen: float = 6.0  # a merge is fitted if its rough loss is under this many savings
    hinge_rounds: int = 6
    hinge_screen: float = 4.0  # planes are hinged if that starts at under this many times the loss
    hinge_z: float = 2.5  # standard deviations by which two slopes differ, if a hinge reads them
    min_intersection_share: float = 0.95  # of two planes' difference, that a short cut must keep


SEARCH = ReadableSearch()


@dataclass(frozen=True, eq=False)
class CutRows:
    """The rows, which columns a cut may read, and which of those it may add together."""

    rows: ProbitRows
    may_cut: NDArray[np.bool_]
    may_mix: NDArray[np.bool_]

    def short_forms(self, direction: Doubles) -> list[Doubles]:
        return short_forms(direction * self.may_cut, self.may_mix)


@dataclass(frozen=True)
class _LeafSplit:
    cut: Cut
    sides: tuple[Rows, Rows]
    left: Plane
    right: Plane
    gain: float


def grow(table: CutRows, root: Plane, max_leaves: int, min_gain: float) -> tuple[Node, list[Plane]]:
    """Grow a tree whose leaves count from 0; return it, and the plane that each leaf names."""
    tree: Node = 0
    members, planes = [np.arange(len(table.rows.X), dtype=np.int32)], [root]
    splits: dict[int, _LeafSplit | None] = {}
    n_oblique = SEARCH.proposals.n_oblique if table.may_mix.sum() > 1 else 0
    proposer = Proposer(table.rows, table.may_cut, replace(SEARCH.proposals, n_oblique=n_oblique))
    while len(planes) < max_leaves:
        for leaf, rows in enumerate(members):
            if leaf not in splits:
                splits[leaf] = _best_split(table, proposer, rows, planes[leaf], min_gain)
        worthwhile = [(split.gain, leaf, split) for leaf, split in splits.items() if split]
        if not worthwhile:
            break
        _, leaf, split = max(worthwhile)
        del splits[leaf]
        tree = _graft(tree, leaf, Branch(split.cut, leaf, len(planes)))
        planes[leaf], members[leaf] = split.left, split.sides[0]
        planes.append(split.right)
        members.append(split.sides[1])
    return tree, planes


def _graft(tree: Node, leaf: int, branch: Branch) -> Node:
    return substitute(tree, lambda found: branch if found == leaf else found)


def _best_split(
    table: CutRows, proposer: Proposer, rows: Rows, plane: Plane, min_gain: float
) -> _LeafSplit | None:
    """Try the proposed cuts, then move the best to where its two planes want it."""
    X, counts = table.rows.X, table.rows.counts[rows]
    n_rows = counts.sum()
    if plane.loss <= min_gain or n_rows < 2 * SEARCH.min_leaf_rows:
        return None

    def attempt(cut: Cut, left: Plane, right: Plane) -> _LeafSplit | None:
        goes_right = cut.goes_right(X, rows)
        if not SEARCH.min_leaf_rows <= counts @ goes_right <= n_rows - SEARCH.min_leaf_rows:
            return None
        sides = rows[~goes_right], rows[goes_right]
        left, right = table.rows.fit(sides[0], left), table.rows.fit(sides[1], right)
        gain = plane.cost - left.cost - right.cost - description_length(cut, len(rows))
        return _LeafSplit(cut, sides, left, right, gain)

    def shortened(cut: Cut) -> Cut | None:
        """Return a cut on few columns that parts the rows most nearly as a proposed one does."""
        if np.count_nonzero(cut.direction) == 1:
            return cut
        forms = table.short_forms(cut.direction)[-1:]
        placed = place(X, rows, forms, np.where(cut.goes_right(X, rows), 1.0, -1.0))
        return placed and placed[0]

    proposed = (shortened(Cut(*line)) for line in proposer.propose(rows, plane, SEARCH.n_proposals))
    tried = [attempt(cut, plane, plane) for cut in proposed if cut]
    best = max(filter(None, tried), key=lambda split: split.gain, default=None)
    if best is None or best.gain < -SEARCH.hopeless:
        return None
    for _ in range(SEARCH.n_adjustments):
        saving = (table.rows.losses(best.left) - table.rows.losses(best.right))[rows]
        forms = table.short_forms((best.right.weights - best.left.weights)[:-1])
        placed = place(X, rows, [best.cut.direction, *forms], saving)
        moved = placed and attempt(placed[0], best.left, best.right)
        if not moved or moved.gain < best.gain + 1:
            break
        best = moved
    return best if best.gain > min_gain else None


def description_length(cut: Cut, n_rows: int) -> float:
    """Return the nats needed to name a cut's columns and to place it among the rows."""
    return np.count_nonzero(cut.direction) * math.log(len(cut.direction) * n_rows)


def short_forms(direction: Doubles, may_mix: NDArray[np.bool_]) -> list[Doubles]:
    """Return the direction cut down to its largest term, then to two that may mix, and so on."""
    order = np.argsort(-np.abs(direction))[: np.count_nonzero(direction)]
    mixed = order[may_mix[order]][: SEARCH.max_terms]
    forms = []
    for kept in (order[:1], *(mixed[:count] for count in range(2, len(mixed) + 1))):
        if len(kept):
            forms.append(np.zeros_like(direction))
            forms[-1][kept] = direction[kept] / direction[kept[0]]
    return forms


def place(
    X: Singles, rows: Rows, directions: Iterable[Doubles], saving: Doubles
) -> tuple[Cut, float] | None:
    """Return the cut of some rows that saves most after its description length, and that saving.

    ``saving`` is what each row gains by going right. None means that no direction parts the rows.
    """
    best = None
    for direction in {direction.tobytes(): direction for direction in directions}.values():
        saved, sign, threshold = best_threshold(positions(X, direction, rows), saving)
        cut = Cut(sign * direction, sign * threshold)
        if sign and (net := saved - description_length(cut, len(rows))) > (best or (0, -np.inf))[1]:
            best = cut, net
    return best
