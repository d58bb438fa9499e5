"""Sorts the pieces of all draws into a few clusters, each of which one Gaussian can stand for."""

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats, Indices
from dpplc.sampling.consensus import evenly

_LEAST_VARIANCE = 0.05  # along any direction; the shape of a tighter cluster does not matter
_ROUNDS = 4
_MOST_POINTS = 4096


def components_of(weights: Floats, masses: np.ndarray, most: int) -> Indices:
    """Return each piece's cluster, by weighted k-means.

    The cluster that holds most variance along one direction is split there, until there are
    ``most``. Pieces are near in their weights, whichever groups they have.
    """
    some = np.flatnonzero(masses)
    some = some[evenly(len(some), min(len(some), _MOST_POINTS))]
    points, shares = weights[some].astype(np.float64), masses[some]
    labels, axes = np.zeros(len(points), np.intp), [_widest(points, shares)]
    while len(axes) < most:
        widest = int(np.argmax([variance for variance, _ in axes]))
        if not axes[widest][0]:
            break
        (own,) = np.nonzero(labels == widest)
        labels[own[_upper_side(points[own] @ axes[widest][1], shares[own])]] = len(axes)
        axes[widest], added = (
            _widest(points[labels == k], shares[labels == k]) for k in (widest, len(axes))
        )
        axes.append(added)
    for _ in range(_ROUNDS):
        members = (labels == np.unique(labels)[:, None]) * shares
        centers = members @ points / members.sum(axis=1, keepdims=True)
        labels = _nearest(points, centers)
    return _nearest(weights, centers)


def _upper_side(values: Doubles, shares: Doubles) -> NDArray[np.bool_]:
    """Mark the values above the cut that leaves least variance on its two sides."""
    order = np.argsort(values)
    masses = np.cumsum(shares[order])
    sums = np.cumsum((shares * (values - shares @ values / masses[-1]))[order])[:-1]
    gains = sums**2 / np.maximum(masses[:-1] * (masses[-1] - masses[:-1]), 1e-300)
    return np.argsort(order) > gains.argmax()


def _widest(points: Doubles, shares: Doubles) -> tuple[float, Doubles]:
    """Return a cluster's mass times its greatest variance, or 0 if that is slight, and its axis."""
    apart = points - shares @ points / shares.sum()
    variances, axes = np.linalg.eigh(apart.T * shares @ apart)
    return variances[-1] * (variances[-1] > _LEAST_VARIANCE * shares.sum()), axes[:, -1]


def _nearest(points: Floats, centers: Doubles) -> Indices:
    return (points @ centers.T - 0.5 * np.square(centers).sum(axis=1)).argmax(axis=1)
