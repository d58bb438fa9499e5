"""Grows the readable tree: proposes and places cuts, best first, while the evidence pays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Floats
from dpplc.learning.readable.tree import Branch, Cut, Node, substitute
from dpplc.sampling.probit import Plane, SignedRows, derivatives, fit_plane


@dataclass(frozen=True)
class ReadableSearch:
    """The tuned values of the search."""

    max_terms: int = 3  # a rule on more columns than this is not readable
    most_weight: float = 1e6  # a larger sum of weights would leave the precisions singular
    # A piece must also save this share of a single plane's loss, and at least a few nats.
    min_gain_share: float = 0.005
    min_gain: float = 3.0
    min_leaf_rows: int = 20  # fewer are separated by chance
    # The score test only ranks proposals, so it is coarse: a proposed cut is then moved.
    max_axes: int = 32
    quantiles: tuple[float, ...] = (0.12, 0.3, 0.5, 0.7, 0.88)
    # Each proposal and each adjustment costs two fits, and each round of pruning one a piece.
    n_proposals: int = 2
    n_adjustments: int = 2
    max_rounds: int = 4
    merge_screen: float = 2.0  # a merge is fitted if its rough loss is under this many savings
    hinge_rounds: int = 6
    hinge_screen: float = 2.0  # planes are hinged if that starts at under this many times the loss
    hinge_z: float = 2.5  # standard deviations by which two slopes differ, if a hinge reads them
    min_intersection_share: float = 0.95  # of two planes' difference, that a short cut must keep


SEARCH = ReadableSearch()


@dataclass(frozen=True, eq=False)
class CutRows:
    """The rows as cuts see them, and which of their columns one cut may add together."""

    X: Floats
    may_mix: NDArray[np.bool_]

    def __getitem__(self, which: slice | np.ndarray) -> "CutRows":
        return CutRows(self.X[which], self.may_mix)


@dataclass(frozen=True)
class _LeafSplit:
    cut: Cut
    goes_right: NDArray[np.bool_]
    left: Plane
    right: Plane
    gain: float


def grow(
    table: CutRows, signed: SignedRows, root: Plane, max_leaves: int, min_gain: float
) -> tuple[Node, list[Plane]]:
    """Grow a tree whose leaves count from 0; return it, and the plane that each leaf names."""
    tree: Node = 0
    members, planes = [np.arange(len(table.X))], [root]
    splits: dict[int, _LeafSplit | None] = {}
    while len(planes) < max_leaves:
        for leaf, rows in enumerate(members):
            if leaf not in splits:
                splits[leaf] = _best_split(table[rows], signed[rows], planes[leaf], min_gain)
        worthwhile = [(split.gain, leaf, split) for leaf, split in splits.items() if split]
        if not worthwhile:
            break
        _, leaf, split = max(worthwhile)
        del splits[leaf]
        tree = _graft(tree, leaf, Branch(split.cut, leaf, len(planes)))
        planes[leaf] = split.left
        planes.append(split.right)
        members.append(members[leaf][split.goes_right])
        members[leaf] = members[leaf][~split.goes_right]
    return tree, planes


def _graft(tree: Node, leaf: int, branch: Branch) -> Node:
    return substitute(tree, lambda found: branch if found == leaf else found)


def _best_split(
    table: CutRows, signed: SignedRows, plane: Plane, min_gain: float
) -> _LeafSplit | None:
    """Try the proposed cuts, then move the best to where its two planes want it."""
    X, n_rows = table.X, signed.counts.sum()
    if plane.loss <= min_gain or n_rows < 2 * SEARCH.min_leaf_rows:
        return None

    def attempt(cut: Cut, left: Plane, right: Plane) -> _LeafSplit | None:
        goes_right = cut.goes_right(X)
        if (
            not SEARCH.min_leaf_rows
            <= signed.counts[goes_right].sum()
            <= n_rows - SEARCH.min_leaf_rows
        ):
            return None
        left, right = fit_plane(signed[~goes_right], left), fit_plane(signed[goes_right], right)
        gain = plane.cost - left.cost - right.cost - description_length(cut, len(X))
        return _LeafSplit(cut, goes_right, left, right, gain)

    tried = [
        attempt(cut, plane, plane) for cut in propose(table, signed, plane, SEARCH.n_proposals)
    ]
    best = max(filter(None, tried), key=lambda split: split.gain, default=None)
    if best is None:
        return None
    for _ in range(SEARCH.n_adjustments):
        left, right = best.left.weights, best.right.weights
        saving = signed.losses(left) - signed.losses(right)
        forms = short_forms((right - left)[:-1], table.may_mix)
        placed = place(X, [best.cut.direction, *forms], saving)
        moved = placed and attempt(placed[0], best.left, best.right)
        if not moved or moved.gain < best.gain + 1:
            break
        best = moved
    return best if best.gain > min_gain else None


def description_length(cut: Cut, n_rows: int) -> float:
    """Return the nats needed to name a cut's columns and to place it among the rows."""
    return np.count_nonzero(cut.direction) * math.log(len(cut.direction) * n_rows)


def short_forms(direction: Floats, may_mix: NDArray[np.bool_]) -> list[Floats]:
    """Return the direction cut down to its largest term, then to two that may mix, and so on."""
    order = np.argsort(-np.abs(direction))[: np.count_nonzero(direction)]
    mixed = order[may_mix[order]][: SEARCH.max_terms]
    forms = []
    for kept in (order[:1], *(mixed[:count] for count in range(2, len(mixed) + 1))):
        if len(kept):
            forms.append(np.zeros_like(direction))
            forms[-1][kept] = direction[kept] / direction[kept[0]]
    return forms


def propose(table: CutRows, signed: SignedRows, plane: Plane, count: int) -> list[Cut]:
    """Return the cuts across which a plane's gradient changes most, by a score test."""
    X = table.X
    margins, roots = signed.margins(plane.weights), np.sqrt(signed.counts)
    slopes = roots * derivatives(margins)[0]
    # Whitening by the gradients' own spread keeps a few badly fitted rows from deciding.
    gradients = signed.rows * slopes[:, None]
    spread = gradients.T @ gradients + np.diag(plane.ridge)
    gradients = gradients @ np.linalg.inv(np.linalg.cholesky(spread)).T
    # Copies add to the spread as to the sums, so the spread took only the root of each count.
    gradients, slopes = roots[:, None] * gradients, roots * slopes
    gradients -= np.outer(slopes / (slopes.sum() + 1e-300), gradients.sum(axis=0))

    directions = _directions(X, slopes * signed.rows[:, -1], plane, table.may_mix)
    positions = directions @ X.T
    thresholds = np.sort(positions)[:, np.multiply(SEARCH.quantiles, len(X)).astype(int)]
    left = (positions[:, None] <= thresholds[:, :, None]).astype(np.float32)
    shares = left @ (slopes / (slopes.sum() + 1e-300)).astype(np.float32)
    scores = np.square(left @ gradients.astype(np.float32)).sum(axis=2)
    scores /= np.maximum(shares * (1 - shares), 0.05)
    best = np.argsort(-scores.max(axis=1))[:count]
    return [Cut(directions[i], float(thresholds[i, scores[i].argmax()])) for i in best]


def _directions(X: Floats, residuals: Floats, plane: Plane, may_mix: NDArray[np.bool_]) -> Floats:
    """Return the axes, and the direction along which the residuals curve most."""
    relevance = np.abs(plane.weights[:-1]) * X.std(axis=0)
    axes = np.eye(X.shape[1])[np.argsort(-relevance)[: SEARCH.max_axes]]
    if np.count_nonzero(may_mix) < 2:
        return axes
    weights = np.abs(residuals) + 1e-300
    centred = (X - weights @ X / weights.sum()) * may_mix
    curvatures, vectors = np.linalg.eigh((centred.T * residuals) @ centred)
    curved = vectors[:, np.abs(curvatures).argmax()]
    return np.vstack([axes, *short_forms(curved, may_mix)[1:][-1:]])


def place(X: Floats, directions: Iterable[Floats], saving: Floats) -> tuple[Cut, float] | None:
    """Return the cut that saves most after its description length, and that net saving.

    ``saving`` is what each row gains by going right. None means that no direction parts the rows.
    """
    best, total = None, saving.sum()
    for direction in directions:
        positions = X @ direction
        order = np.argsort(positions)
        positions = positions[order]
        # The gate works in float32, which must still tell the two sides apart.
        gaps = np.flatnonzero(np.diff(positions) > 1e-6 * (1 + np.abs(positions[1:])))
        if not gaps.size:
            continue
        below = np.cumsum(saving[order])[gaps]
        least, most = below.argmin(), below.argmax()
        saved, sign, gap = max(
            (total - below[least], 1, gaps[least]), (below[most], -1, gaps[most])
        )
        cut = Cut(sign * direction, sign * float(positions[gap : gap + 2].mean()))
        net = saved - description_length(cut, len(X))
        if best is None or net > best[1]:
            best = cut, net
    return best
