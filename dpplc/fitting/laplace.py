"""The posterior of a readable parse whose pieces are fixed, by Laplace's method on every row.

A chain long enough to quote would cost more than the fit. These numbers have no Monte Carlo error.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.planes import TOTAL_VARIANCE, ProbitRows
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.features.sparse import ScaledRows
from dpplc.features.weights import whole_rows
from dpplc.fitting.training import Training
from dpplc.learning.readable.tree import Node, ReadableParse, leaves, numbered, route, rows_of
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.rowstore.blocks import Block
from dpplc.sampling.posterior import Posterior

_TOLERANCE = 0.002  # nats that a further step must promise
_MOST_PASSES = 12


def laplace_posterior(
    training: Training,
    sample: Block,
    is_whole: bool,
    parse: ReadableParse,
    code: int,
    terms: Terms | None = None,
    n_draws: int = 64,
) -> Posterior:
    """Return draws that have just the mean and the covariance of each piece's Gaussian.

    Each leaf is a group. Unless the ``sample`` is the whole table, it only gives the start. Any
    ``terms`` are an offset, and have only this class.
    """
    warp, tree = parse.columns.warp, numbered(parse.tree)
    pieces = np.unique(leaves(parse.tree), return_inverse=True)[1]
    read = partial(_probit_rows, warp, terms, code)
    rows = read(sample.X, sample.codes, sample.weights)
    groups = route(tree, rows.X)
    planes = [
        rows.fit(rows_of(pieces[groups] == piece), None, _TOLERANCE)
        for piece in range(pieces.max() + 1)
    ]
    means, covariances, ridges = (
        np.array([getattr(plane, name) for plane in planes])
        for name in ("weights", "covariance", "ridge")
    )
    sizes, d = np.bincount(groups, rows.counts, len(pieces)) + 0.0, means.shape[1]
    for _ in range(0 if is_whole else _MOST_PASSES):
        parts = training.visit(partial(_sums, read, tree, pieces, means))
        sizes, gradients, precisions = reduce(lambda *both: tuple(map(np.add, *both)), parts)
        covariances = np.linalg.inv(precisions + ridges[:, None] * np.eye(d))
        ridges = (2 - ridges * covariances.diagonal(0, 1, 2)) / (means**2 + TOTAL_VARIANCE / d)
        gradients = gradients - ridges * means
        means = means + (steps := np.einsum("kab,kb->ka", covariances, gradients))
        # A step that is under a standard deviation leaves far less than that to go.
        if np.einsum("ka,ka->k", steps, gradients).max() < 1:
            break
    n_draws = len(draws := _draws(means, covariances, n_draws))
    return Posterior(
        assignments=np.tile(pieces.astype(np.int32), (1, n_draws, 1)),
        piece_weights=draws.reshape(-1, d).astype(np.float32),
        concentration=np.ones((1, n_draws)),
        base_mean=np.zeros((1, n_draws, d), np.float32),
        base_scale=np.tile(np.mean(ridges**-0.5, axis=0, dtype=np.float32), (1, n_draws, 1)),
        log_likelihood=None,
        group_sizes=whole_rows(sizes),
    )


def _probit_rows(
    warp: Warp,
    terms: Terms | None,
    code: int,
    X: ScaledRows,
    codes: NDArray[np.int32],
    weights: Singles | None,
) -> ProbitRows:
    offsets = None if terms is None else terms.extend(X)[:, X.shape[1]]
    return ProbitRows(warp.transform(X), codes == code, weights, offsets)


def _sums(
    read: Callable[..., ProbitRows],
    tree: Node,
    pieces: Indices,
    means: Doubles,
    X: ScaledRows,
    codes: NDArray[np.int32],
    weights: Singles | None,
    _: Any,
) -> tuple[Doubles, ...]:
    """Return a block's rows by group, and by piece its gradient and minus its Hessian."""
    rows = read(X, codes, weights)
    groups = route(tree, rows.X)
    sums = (rows.sums(rows_of(pieces[groups] == piece), mean) for piece, mean in enumerate(means))
    return np.bincount(groups, rows.counts, len(pieces)), *map(np.array, zip(*sums, strict=True))


def _draws(means: Doubles, covariances: Doubles, count: int) -> Doubles:
    """Return weights by (draw, piece, column), from normals that are made exactly white."""
    (n_pieces, d), rng = means.shape, np.random.default_rng(0)
    normals = rng.standard_normal((max(count, d + 1), d))
    white = np.linalg.qr(normals - normals.mean(axis=0))[0] * np.sqrt(len(normals) - 1)
    roots = np.linalg.cholesky(covariances).swapaxes(1, 2)
    orders = rng.permuted(np.tile(np.arange(len(white)), (n_pieces, 1)), axis=1)
    return (white[orders] @ roots).swapaxes(0, 1) + means
