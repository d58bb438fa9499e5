"""The compact model of given groups: few hyperplanes, chosen by what they lose in prediction.

A plane's *loss* on a group is the log loss that the full model expects of it, over as many rows as
the group has. This is k-means on that loss: each group takes its best plane, each plane is fitted
to its groups' probabilities, and a plane that saves too little is dropped.

A model keeps no rows, so the loss is taken on *probes*: points of a Gaussian that has the
training rows' covariance.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from dpplc.array_types import Doubles, Indices
from dpplc.chunks import cut_rows
from dpplc.features.encoding import Encoding
from dpplc.learning.cards import card_of
from dpplc.learning.members import base_moments, join_shares
from dpplc.predictor.card import Card
from dpplc.predictor.gates import GivenGate
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.one_hot import LinearColumns
from dpplc.sampling.consensus import piece_draws
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import derivatives

_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class DistilTuning:
    least_saving: float = 3.0  # nats over a piece's rows, against its groups' next best planes
    # Among thousands of small groups, a stray piece would swell with those that are in doubt
    # between two others. It then predicts them a little better, but is no kind of group.
    most_growth: float = 15.0
    start_quantile: float = 0.9  # of K, in the draw to start from; pieces are dropped, never added
    # A margin's variance flattens its probability. A group's own rows lie where there is little,
    # so this quantile over the probes stands for it.
    variance_quantile: float = 0.25
    most_pieces: int = 512  # every group is weighed under every plane
    fewest_probes: int = 256
    probes_a_column: int = 8
    rounds: int = 3  # of k-means, before each dropping
    newton_steps: int = 2  # in a round
    halvings: int = 12
    ridge: float = 1e-4  # a row's pull to the mean weights, which settles what no probe can


TUNING = DistilTuning()


def compact_given(
    member: Member, posterior: Posterior, encoding: Encoding, columns: LinearColumns, deviates: bool
) -> tuple[Member, Card]:
    """Return the compact form of the member that is linear in the user's columns.

    If it ``deviates``, each group keeps its mean random effects beside its piece.
    """
    pieces, planes = distil(posterior, member.moments, deviates)
    own = (
        _with_deviations(planes[pieces], posterior, member.moments) if deviates else planes[pieces]
    )
    own, planes = columns.centered(encoding, own), columns.centered(encoding, planes)
    order = np.lexsort([*planes.T[::-1], -np.bincount(pieces, posterior.group_sizes)])
    pieces, planes = np.argsort(order)[pieces], planes[order]
    joins = join_shares(posterior).mean()
    shares = np.append(joins * np.bincount(pieces) / len(pieces), 1 - joins)
    base = columns.centered(encoding, base_moments(posterior)[0])
    gate = GivenGate(len(pieces), shares.astype(np.float32))
    plain, member = (
        Member(member.warp, gate, Moments.exact(np.vstack([known, planes, base])))
        for known in (planes[pieces], own)
    )
    draws = columns.centered(encoding, piece_draws(posterior, pieces))
    return member, card_of(columns, plain, pieces, posterior.group_sizes, draws)


def _with_deviations(planes: Doubles, posterior: Posterior, moments: Moments) -> Doubles:
    """Give each group's plane its mean in the random columns, given the plane's other weights.

    The covariance of a group's draws knows where its rows lie. If a column differs between groups,
    an intercept is of use only beside the slope that it was drawn with.
    """
    random, n_groups = posterior._random, len(planes)
    fixed = np.setdiff1d(np.arange(planes.shape[1]), random)
    for some in cut_rows(n_groups, _CHUNK_VALUES // planes.shape[1] ** 2) if len(random) else ():
        means = moments.means[:n_groups][some].astype(np.float64)
        factors = moments.factors[:n_groups][some].astype(np.float64)
        covariances = factors.swapaxes(1, 2) @ factors[:, :, fixed]
        ridged = covariances[:, fixed] + TUNING.ridge * np.eye(len(fixed))
        pulls = np.linalg.solve(ridged, (planes[some] - means)[:, fixed, None])
        planes[some, random] = means[:, random] + (covariances[:, random] @ pulls)[:, :, 0]
    return planes


def distil(
    posterior: Posterior, moments: Moments, deviates: bool = False
) -> tuple[Indices, Doubles]:
    """Return each group's piece, and the pieces' planes. ``moments`` are the full model's.

    If a group ``deviates``, any random intercept stays its own, so only the slopes part the pieces.
    """
    intercept = moments.means.shape[1] - 1
    if deviates and posterior.deviations is not None and intercept in posterior._random:
        means, sizes = moments.means.copy(), np.maximum(posterior.group_sizes, 1e-6)
        means[: len(sizes), -1] = posterior.deviations[..., -1].mean(axis=(0, 1))
        pieces, planes = distil(posterior, replace(moments, means=means))
        totals = np.bincount(pieces, sizes * moments.means[: len(sizes), -1])
        planes[:, -1] = totals / np.bincount(pieces, sizes)
        return pieces, planes
    teacher = _Teacher(posterior, moments)
    partition = _start(posterior)
    planes = np.array([teacher.mean_of(partition == c) for c in range(partition.max() + 1)])
    drawn_counts = np.bincount(partition[partition >= 0]) * len(partition) / (partition >= 0).sum()
    while True:
        for _ in range(TUNING.rounds):
            before = partition
            used, partition = np.unique(teacher.rank(planes)[0], return_inverse=True)
            planes = np.array([teacher.fit(partition == c, w) for c, w in enumerate(planes[used])])
            drawn_counts = _inherited(drawn_counts, used, before, partition)
        dropped = np.bincount(partition) > TUNING.most_growth * drawn_counts
        if dropped.all() or not dropped.any():
            dropped = _not_worth_keeping(*teacher.rank(planes), len(planes))
        if not dropped.any():
            return partition, planes
        planes, (kept,) = planes[~dropped], np.nonzero(~dropped)
        before, partition = partition, teacher.rank(planes)[0]
        drawn_counts = _inherited(drawn_counts, kept, before, partition)


def _inherited(counts: Doubles, used: Indices, before: Indices, after: Indices) -> Doubles:
    """Return the used planes' counts. Any other leaves its count to where its groups went."""
    is_orphan = (before >= 0) & ~np.isin(before, used)
    own = before[is_orphan]
    shares = counts[own] / np.bincount(own)[own]
    return counts[used] + np.bincount(after[is_orphan], shares, len(used))


def _start(posterior: Posterior) -> Indices:
    """Return a draw's partition, with -1 for the groups of any pieces that are too many."""
    counts = posterior.n_pieces.ravel()
    draw = np.argsort(counts, kind="stable")[round(TUNING.start_quantile * (len(counts) - 1))]
    pieces = posterior.assignments.reshape(len(counts), -1)[draw]
    _, pieces = np.unique(pieces, return_inverse=True)
    ranks = np.argsort(np.argsort(-np.bincount(pieces, posterior.group_sizes), kind="stable"))
    return np.where(ranks < TUNING.most_pieces, ranks, -1)[pieces]


def _not_worth_keeping(
    best: Indices, second: Indices, savings: Doubles, n_pieces: int
) -> NDArray[np.bool_]:
    """Mark the pieces that save too little, least first, but none that another falls back on."""
    dropped, needed = np.zeros((2, n_pieces), bool)
    totals = np.bincount(best, savings, n_pieces)
    for piece in np.argsort(totals)[: np.count_nonzero(totals < TUNING.least_saving)]:
        fallbacks = second[best == piece]
        if not (needed[piece] or dropped[fallbacks].any() or piece in fallbacks):
            dropped[piece] = needed[fallbacks] = True
    return dropped


class _Teacher:
    """Each group's probabilities at the probes.

    With random effects they are those of its mean piece, since pieces leave the deviations out.
    """

    def __init__(self, posterior: Posterior, moments: Moments) -> None:
        n_groups = len(posterior.group_sizes)
        self._sizes = np.maximum(posterior.group_sizes, 1e-6)
        self._probes = probes = _probes(posterior)
        self._is_free = posterior.base_scale.any(axis=(0, 1))  # a shared column keeps its mean
        self._shared = base_moments(posterior)[0] * ~self._is_free
        self._means, factors = moments.means[:n_groups].astype(np.float64), moments.factors
        if posterior.deviations is not None:
            self._means[:, posterior._random] -= posterior.deviations.mean(axis=(0, 1), dtype=float)
            factors = factors[:, :0]
        self._targets = np.empty((n_groups, len(probes)), np.float32)
        for some in cut_rows(n_groups, _CHUNK_VALUES // probes.size):
            variances = np.square(factors[:n_groups][some] @ probes.T).sum(axis=1)
            spreads = np.quantile(variances, TUNING.variance_quantile, axis=1, keepdims=True)
            self._targets[some] = ndtr(self._means[some] @ probes.T / np.sqrt(1 + spreads))

    def mean_of(self, groups: NDArray[np.bool_]) -> Doubles:
        """Return some groups' mean weights, each counted by its rows."""
        mean = np.average(self._means[groups], axis=0, weights=self._sizes[groups])
        return np.where(self._is_free, mean, self._shared)

    def rank(self, planes: Doubles) -> tuple[Indices, Indices, Doubles]:
        """Return each group's best plane, its next best, and the nats between them."""
        margins = self._probes @ planes.T
        log_no = log_ndtr(-margins)
        log_odds, parts = log_ndtr(margins) - log_no, []
        for some in cut_rows(len(self._sizes), _CHUNK_VALUES // max(margins.shape)):
            losses = -(self._targets[some] @ log_odds + log_no.sum(axis=0))
            two = np.argsort(losses, kind="stable")[:, [0, min(1, len(planes) - 1)]]
            parts.append((*two.T, np.ptp(np.take_along_axis(losses, two, axis=1), axis=1)))
        best, second, gaps = map(np.concatenate, zip(*parts, strict=True))
        return best, second, gaps * self._sizes / len(margins)

    def fit(self, groups: NDArray[np.bool_], plane: Doubles) -> Doubles:
        """Improve a plane for some groups, by Newton's method."""
        target = np.average(self._targets[groups], axis=0, weights=self._sizes[groups])
        rows, shares = np.vstack([self._probes, -self._probes]), np.append(target, 1 - target)
        centre, ridge, free = self.mean_of(groups), TUNING.ridge * len(target), self._is_free

        def loss(w: Doubles) -> float:
            return 0.5 * ridge * np.square(w - centre).sum() - shares @ log_ndtr(rows @ w)

        for _ in range(TUNING.newton_steps):
            slopes, curvatures = derivatives(rows @ plane)
            gradient = shares * slopes @ rows - ridge * (plane - centre)
            curvature = rows.T * (shares * curvatures) @ rows + ridge * np.eye(len(plane))
            step, before = np.zeros_like(plane), loss(plane)
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
            trials = (plane + step / 2**halving for halving in range(TUNING.halvings))
            plane = next((trial for trial in trials if loss(trial) <= before), plane)
        return plane


def _probes(posterior: Posterior) -> Doubles:
    """Return points, each with a 1 appended, that have the rows' mean and covariance exactly."""
    n_features = posterior.piece_weights.shape[1] - 1
    half = max(TUNING.fewest_probes, TUNING.probes_a_column * n_features) // 2
    axes, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((half, n_features)))
    points = np.vstack([axes, -axes]) * np.sqrt(half)
    if posterior.row_covariance is not None:  # without it, scaled features are near enough
        variances, directions = np.linalg.eigh(posterior.row_covariance.astype(np.float64))
        points = points @ (directions * np.sqrt(np.maximum(variances, 0)) @ directions.T)
    return np.column_stack([points, np.ones(len(points))])
