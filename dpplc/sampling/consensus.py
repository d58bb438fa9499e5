"""One partition that stands for a posterior's many, at a cost linear in the number of groups."""

from dataclasses import dataclass

import numpy as np

from dpplc.array_types import Doubles, Indices
from dpplc.sampling.posterior import Posterior

_MAX_ASSIGNMENTS = 1 << 22  # draws times groups; beyond it, draws are thinned
_MIN_DRAWS = 50
_N_STARTS = 8
_MAX_ROUNDS = 5


@dataclass(frozen=True)
class ThinnedDraws:
    """Evenly spaced draws of all chains."""

    kept: Indices  # (draws,) positions among all the draws, chain after chain
    pieces: Indices  # (draws, J) each group's row of the posterior's piece weights

    @classmethod
    def of(cls, posterior: Posterior) -> "ThinnedDraws":
        n_draws, n_groups = posterior.n_pieces.size, len(posterior.group_sizes)
        kept = evenly(n_draws, min(n_draws, max(_MIN_DRAWS, _MAX_ASSIGNMENTS // n_groups)))
        first = posterior._first_piece.ravel()[kept, None]
        return cls(kept, first + posterior.assignments.reshape(n_draws, n_groups)[kept])

    def matches(self, partition: Indices) -> Indices:
        """Return, for each drawn piece, the part of a partition that most of its groups are in."""
        return vote(self.pieces, partition)


def evenly(n_items: int, count: int) -> Indices:
    """Return evenly spaced positions, which repeat if there are too few items."""
    return np.arange(count) * n_items // count


def consensus(posterior: Posterior) -> Indices:
    """Return each group's piece, numbered by falling count of rows.

    The start is the draw that is closest to the others in variation of information. Then each
    group joins the piece that its own piece matches in most draws, which frees the result from
    the accidents of that one draw.
    """
    draws, is_fixed = ThinnedDraws.of(posterior), _is_fixed(posterior)
    starts = map(_renumbered, draws.pieces[evenly(len(draws.kept), _N_STARTS)])
    partition = next(starts) if is_fixed else min(starts, key=lambda start: _distance(start, draws))
    for _ in range(0 if is_fixed else _MAX_ROUNDS):
        matched = draws.matches(partition)[draws.pieces]
        before, partition = partition, _renumbered(vote(np.arange(len(partition)), matched))
        if np.array_equal(before, partition):
            break
    by_size = np.argsort(-np.bincount(partition, posterior.group_sizes), kind="stable")
    return np.argsort(by_size)[partition]


def piece_draws(posterior: Posterior, partition: Indices) -> Doubles:
    """Return draws of each consensus piece's weights, of shape (draws, pieces, d)."""
    stand_ins = _stand_ins(posterior, ThinnedDraws.of(posterior), partition)
    return posterior.piece_weights[stand_ins].astype(np.float64)


def membership(posterior: Posterior, partition: Indices) -> Doubles:
    """Return each group's probability of being in its consensus piece.

    In a draw it is so if its drawn piece stands for that one, and is mostly of that one's groups.
    """
    draws = ThinnedDraws.of(posterior)
    stands_for = _stand_ins(posterior, draws, partition)[:, partition] == draws.pieces
    return (stands_for & (draws.matches(partition)[draws.pieces] == partition)).mean(axis=0)


def _stand_ins(posterior: Posterior, draws: ThinnedDraws, partition: Indices) -> Indices:
    """Return the drawn piece that stands for each consensus piece, of shape (draws, pieces).

    The piece's groups vote. A group's vote weighs its precision, since a group that any piece
    would suit says little.
    """
    firsts = np.unique(partition, return_index=True)[1]
    if np.array_equal(draws.pieces[:, firsts[partition]], draws.pieces):  # no vote is split
        return draws.pieces[:, firsts]
    weights = posterior.piece_weights.astype(np.float64)
    mean = sum(weights[pieces] for pieces in draws.pieces) / len(draws.kept)
    variance = np.square(weights).sum(axis=1)[draws.pieces].mean(axis=0) - np.square(mean).sum(1)
    n_draws, n_pieces = len(draws.kept), partition.max() + 1
    first = draws.pieces.min(axis=1, keepdims=True)
    boxes = np.arange(n_draws)[:, None] * n_pieces + partition
    winners = vote(boxes, draws.pieces - first, 1 / np.maximum(variance, 1e-12))
    return first + winners.reshape(n_draws, n_pieces)


def vote(boxes: Indices, choices: Indices, weights: Doubles | float = 1.0) -> Indices:
    """Return the choice with most weight in each box; the lowest, on a tie.

    The arguments broadcast against each other, with one element for each vote.
    """
    n_boxes, n_choices = int(boxes.max()) + 1, int(choices.max()) + 1
    ballots = boxes * n_choices + choices
    strengths = np.broadcast_to(weights, ballots.shape).ravel()
    if n_boxes * n_choices <= ballots.size:
        totals = np.bincount(ballots.ravel(), strengths, n_boxes * n_choices)
        return totals.reshape(n_boxes, n_choices).argmax(axis=1)
    cast, position = np.unique(ballots.ravel(), return_inverse=True)
    ranked = cast[np.lexsort((-np.bincount(position, strengths), cast // n_choices))]
    used, first = np.unique(ranked // n_choices, return_index=True)
    winners = np.zeros(n_boxes, np.intp)
    winners[used] = ranked[first] % n_choices
    return winners


def _is_fixed(posterior: Posterior) -> bool:
    return bool(np.all(posterior.assignments == posterior.assignments[0, 0]))


def _renumbered(labels: Indices) -> Indices:
    """Number the parts from 0, larger ones first, so that they win ties."""
    _, parts, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[parts]


def _distance(partition: Indices, draws: ThinnedDraws) -> float:
    """Return the mean variation of information to the draws, up to a scale and a constant."""
    sizes = np.bincount(partition)
    _, overlaps = np.unique(draws.pieces * len(sizes) + partition, return_counts=True)
    return float(sizes @ np.log(sizes) - 2 * overlaps @ np.log(overlaps) / len(draws.kept))
