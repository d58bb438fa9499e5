"""Exact posteriors of tiny problems in two columns: every partition, and weights on a grid."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import log_ndtr, softmax

from dpplc.sampling.plan import Prior, Scale


@dataclass(frozen=True, eq=False)
class Problem:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    sigma: float
    concentration: float
    offsets: np.ndarray | None = None
    weights: np.ndarray | None = None
    study: Prior | None = None  # with a learned mean and fixed scales, in place of sigma's

    @property
    def prior(self):
        return self.study or Prior(slopes=Scale(self.sigma), concentration=self.concentration)


@dataclass(frozen=True)
class Exact:
    coclustering: np.ndarray
    n_pieces: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    evidence: float  # less a factor that only the prior sets


def _problem(seed, sizes, sigma, concentration, norm):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    angles = 2.0 * (np.arange(len(sizes)) % 2)[groups]
    X = rng.normal(size=(len(groups), 2)) @ [[1.0, 0.6], [0.0, 0.8]]
    margins = norm * (X[:, 0] * np.cos(angles) + X[:, 1] * np.sin(angles))
    return Problem(X, margins + rng.normal(size=len(X)) > 0, groups, sigma, concentration)


# No sigma is 1, where a variance and a precision cannot be told apart.
PROBLEMS = {
    "tiny_groups": _problem(0, [1, 2, 1, 2, 2], sigma=2.0, concentration=1.0, norm=2),
    "narrow_prior": _problem(1, [6, 20, 9, 4], sigma=0.4, concentration=2.0, norm=1),
    "separable": _problem(2, [5, 4, 6, 3], sigma=6.0, concentration=0.4, norm=10),
}


# Enough rows a column for a trusted group's option of being alone to be listed by its fit.
LARGER_GROUPS = _problem(4, [25, 40, 22, 30], sigma=0.6, concentration=1.5, norm=0.4)


def _extended(name, *, offsets=False, weights=None):
    problem, rng = PROBLEMS[name], np.random.default_rng(3)
    n_rows = len(problem.X)
    return replace(
        problem,
        offsets=0.5 + rng.normal(size=n_rows) if offsets else None,
        weights=None if weights is None else rng.choice(weights, n_rows),
    )


WHOLE, FRACTIONAL = [0, 1, 2, 5], [0.05, 0.3, 0.8, 1.0, 2.5]
WITH_OFFSETS = {f"{name}, offsets": _extended(name, offsets=True) for name in PROBLEMS}
WITH_WEIGHTS = {
    f"{name}, {kind}": _extended(name, **extras)
    for name in PROBLEMS
    for kind, extras in {
        "whole": {"weights": WHOLE},
        "fractional": {"weights": FRACTIONAL},
        "both": {"weights": FRACTIONAL, "offsets": True},
    }.items()
}


def _study(*, shared=(), random=(), **extras):
    prior = Prior(
        concentration=1.5,
        slopes=Scale(0.5),
        intercept=Scale(0.8),
        mean=Scale(1.2),
        mean_intercept=0.6,
        shared=shared,
        random=random,
        deviation_slopes=Scale(0.35),
        deviation_intercept=Scale(0.6),
    )
    problem = _problem(5, [6, 25, 9, 3], sigma=1.0, concentration=prior.concentration, norm=1)
    return replace(problem, study=prior, **extras)


_RNG = np.random.default_rng(6)
STUDIES = {
    "learned mean": _study(),
    "separable": _study(y=_study().X[:, 0] > 0),  # so that μ is bounded on one side only
    "shared": _study(shared=(0,)),
    "random intercept": _study(random=(1,)),
    "all three": _study(shared=(0,), random=(0, 1), offsets=0.5 * _RNG.normal(size=43)),
    "weights": _study(random=(0, 1), weights=_RNG.choice(FRACTIONAL, 43)),
}


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [(items[0],), *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], (items[0], *block), *rest[i + 1 :]]


def _normals(means, axis, scale):
    """A row of chances over the axis for each mean. With no scale, nothing is blurred."""
    if not scale:
        return None
    return softmax(-0.5 * ((axis - means[:, None]) / scale) ** 2, axis=1)


def _blurs(prior):
    """The axis, and for μ, θ given μ, and w given θ, the matrices that integrate each column."""
    if prior.mean is None:
        axis = np.linspace(-6, 6, 301) * prior.slopes.median
        piece = _normals(np.zeros(1), axis, prior.slopes.median)
        return axis, [np.ones((1, 1))] * 2, [piece] * 2, [None] * 2
    axis = np.linspace(-7, 7, 141)
    scales = 0 if prior.shared else prior.slopes.median, prior.intercept.median
    deviations = prior.deviation_slopes.median, prior.deviation_intercept.median
    return (
        axis,
        [_normals(np.zeros(1), axis, scale) for scale in (prior.mean.median, prior.mean_intercept)],
        [_normals(axis, axis, scale) for scale in scales],
        [_normals(axis, axis, scale * (a in prior.random)) for a, scale in enumerate(deviations)],
    )


@cache
def exact_posterior(problem):
    n_groups = problem.groups.max() + 1
    axis, over_mean, over_piece, over_deviation = _blurs(problem.prior)
    grid = np.array(np.meshgrid(axis, axis, indexing="ij"))
    powers = np.concatenate([np.ones((1, *grid.shape[1:])), grid, grid**2])
    signs = np.where(problem.y, 1, -1)
    offsets = np.zeros(len(signs)) if problem.offsets is None else problem.offsets
    weights = np.ones(len(signs)) if problem.weights is None else problem.weights

    def integrated(matrices, values):
        values = values if matrices[0] is None else matrices[0] @ values
        return values if matrices[1] is None else values @ matrices[1].T

    def likelihood(rows):
        margins = offsets[rows] + np.tensordot(grid, problem.X[rows], (0, 1))
        return np.exp(log_ndtr(signs[rows] * margins) @ weights[rows])

    # On θ, each group's likelihood times 1, w and w².
    by_group = [
        integrated(over_deviation, powers * likelihood(problem.groups == j))
        for j in range(n_groups)
    ]

    @cache
    def piece(block, group):
        """On μ, a piece's evidence times those powers of one group's w, if that is in it."""
        factors = (by_group[j] if j == group else by_group[j][0] for j in block)
        evidence = integrated(over_piece, math.prod(factors))
        return problem.concentration * math.gamma(len(block)) * evidence

    together, n_pieces = np.zeros((n_groups, n_groups)), np.zeros(n_groups)
    moments = np.zeros((n_groups, 4))
    for blocks in partitions(tuple(range(n_groups))):
        for j in range(n_groups):
            product = math.prod(piece(block, j if j in block else None) for block in blocks)
            weight, *own = integrated(over_mean, product).ravel()
            moments[j] += own
        n_pieces[len(blocks) - 1] += weight
        for block in blocks:
            together[np.ix_(block, block)] += weight
    total = n_pieces.sum()
    means, squares = np.hsplit(moments / total, 2)
    return Exact(together / total, n_pieces / total, means, np.sqrt(squares - means**2), total)


def batch_errors(series, n_batches=50):
    """The Monte Carlo error of each column's mean, from the means of batches."""
    batches = series[: len(series) // n_batches * n_batches].reshape(n_batches, -1, series.shape[1])
    return batches.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(n_batches)


def assert_exact(posterior, problem, most_error=0.02):
    """Every statistic is within 4.5 Monte Carlo errors, and those errors are small."""
    exact = exact_posterior(problem)
    (pieces,) = posterior.assignments
    standardised = (posterior.group_weights()[0] - exact.means) / exact.sds
    (n_draws, n_groups), pairs = pieces.shape, np.triu_indices(pieces.shape[1], 1)
    differences = np.hstack(
        [
            (pieces[:, pairs[0]] == pieces[:, pairs[1]]) - exact.coclustering[pairs],
            (posterior.n_pieces.reshape(-1, 1) == np.arange(1, n_groups + 1)) - exact.n_pieces,
            standardised.reshape(n_draws, -1) / 2,
            (standardised**2 - 1).reshape(n_draws, -1) / 4,
        ]
    )
    errors = batch_errors(differences)
    # The floor covers events too rare for their error to be estimated.
    excess = np.abs(differences.mean(axis=0)) / (errors + 1e-4)
    assert excess.max() < 4.5, f"wrong posterior: {excess.max():.1f} Monte Carlo errors off"
    assert errors.max() < most_error, f"too noisy to tell: {errors.max():.3f}"
