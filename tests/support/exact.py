"""Exact posteriors of tiny problems in two columns: every partition, and weights on a grid."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import log_ndtr, softmax


@dataclass(frozen=True, eq=False)
class Problem:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    sigma: float
    concentration: float
    offsets: np.ndarray | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Exact:
    coclustering: np.ndarray
    n_pieces: np.ndarray
    means: np.ndarray
    sds: np.ndarray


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


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [(items[0],), *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], (items[0], *block), *rest[i + 1 :]]


@cache
def exact_posterior(problem):
    n_groups = problem.groups.max() + 1
    axis = np.linspace(-6, 6, 501) * problem.sigma
    grid = np.array(list(itertools.product(axis, axis)))
    prior = softmax(-0.5 * (grid**2).sum(axis=1) / problem.sigma**2)
    signs = np.where(problem.y, 1, -1)
    offsets = np.zeros(len(signs)) if problem.offsets is None else problem.offsets
    weights = np.ones(len(signs)) if problem.weights is None else problem.weights
    logs = [
        log_ndtr(signs[rows] * (offsets[rows] + grid @ problem.X[rows].T)) @ weights[rows]
        for rows in problem.groups == np.arange(n_groups)[:, None]
    ]

    @cache
    def piece(block):
        density = prior * np.exp(sum(logs[j] for j in block))
        return density.sum(), density @ np.hstack([grid, grid**2]) / density.sum()

    together, n_pieces = np.zeros((n_groups, n_groups)), np.zeros(n_groups)
    moments = np.zeros((n_groups, 4))
    for blocks in partitions(tuple(range(n_groups))):
        weight = math.prod(problem.concentration * math.gamma(len(b)) * piece(b)[0] for b in blocks)
        n_pieces[len(blocks) - 1] += weight
        for block in blocks:
            together[np.ix_(block, block)] += weight
            moments[list(block)] += weight * piece(block)[1]
    total = n_pieces.sum()
    means, squares = np.hsplit(moments / total, 2)
    return Exact(together / total, n_pieces / total, means, np.sqrt(squares - means**2))


def batch_errors(series, n_batches=50):
    """The Monte Carlo error of each column's mean, from the means of batches."""
    batches = series[: len(series) // n_batches * n_batches].reshape(n_batches, -1, series.shape[1])
    return batches.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(n_batches)


def assert_exact(posterior, problem, most_error=0.02):
    """Every statistic is within 4.5 Monte Carlo errors, and those errors are small."""
    exact = exact_posterior(problem)
    (pieces,) = posterior.assignments
    standardised = (posterior.group_weights()[0] - exact.means) / exact.sds
    n_draws, n_groups = pieces.shape
    differences = np.hstack(
        [
            ((pieces[:, :, None] == pieces[:, None, :]) - exact.coclustering).reshape(n_draws, -1),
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
