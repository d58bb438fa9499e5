"""Candidate cuts, their prices, and the best place for one."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import log_ndtr

from dpplc.parsing.readable.planes import Floats, Plane, inverse_mills
from dpplc.parsing.readable.tree import Cut

MAX_TERMS = 3  # a rule on more columns than this is not readable
_MAX_AXES = 32
_MAX_SCORED_ROWS = 1500
_QUANTILES = np.array([0.12, 0.3, 0.5, 0.7, 0.88])


def price(cut: Cut, n_rows: int) -> float:
    """Return the nats needed to name a cut's columns and to place it among the rows."""
    return np.count_nonzero(cut.direction) * math.log(len(cut.direction) * n_rows)


def short_forms(direction: Floats) -> list[Floats]:
    """Return the direction cut down to its largest term, its two largest, and so on."""
    largest = np.argsort(-np.abs(direction))[: min(MAX_TERMS, np.count_nonzero(direction))]
    forms = []
    for n_terms in range(1, len(largest) + 1):
        form = np.zeros_like(direction)
        form[largest[:n_terms]] = direction[largest[:n_terms]] / direction[largest[0]]
        forms.append(form)
    return forms


def propose(X: Floats, signed: Floats, plane: Plane, count: int) -> list[Cut]:
    """Return the cuts across which a plane's gradient changes most, by a score test."""
    X, signed = X[:_MAX_SCORED_ROWS], signed[:_MAX_SCORED_ROWS]
    margins = signed @ plane.weights
    slopes = inverse_mills(margins, log_ndtr(margins))
    # Whitening by the gradients' own spread keeps a few badly fitted rows from deciding.
    gradients = signed * slopes[:, None]
    spread = gradients.T @ gradients + np.diag(plane.ridge)
    gradients = gradients @ np.linalg.inv(np.linalg.cholesky(spread)).T
    gradients -= np.outer(slopes / (slopes.sum() + 1e-300), gradients.sum(axis=0))

    directions = _directions(X, slopes * signed[:, -1], plane)
    positions = directions @ X.T
    thresholds = np.sort(positions)[:, (_QUANTILES * len(X)).astype(int)]
    left = (positions[:, None] <= thresholds[:, :, None]).astype(np.float32)
    shares = left @ (slopes / (slopes.sum() + 1e-300)).astype(np.float32)
    scores = np.square(left @ gradients.astype(np.float32)).sum(axis=2)
    scores /= np.maximum(shares * (1 - shares), 0.05)
    best = np.argsort(-scores.max(axis=1))[:count]
    return [Cut(directions[i], float(thresholds[i, scores[i].argmax()])) for i in best]


def _directions(X: Floats, residuals: Floats, plane: Plane) -> Floats:
    """Return the axes, and the direction along which the residuals curve most."""
    weights = np.abs(residuals) + 1e-300
    centred = X - weights @ X / weights.sum()
    curvatures, vectors = np.linalg.eigh((centred.T * residuals) @ centred)
    curved = vectors[:, np.abs(curvatures).argmax()]
    relevance = np.abs(plane.weights[:-1]) * X.std(axis=0)
    axes = np.eye(X.shape[1])[np.argsort(-relevance)[:_MAX_AXES]]
    return np.vstack([axes, *short_forms(curved)[1:][-1:]])


def place(X: Floats, directions: Iterable[Floats], saving: Floats) -> tuple[Cut, float] | None:
    """Return the cut that saves most after its price, and that net saving.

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
        net = saved - price(cut, len(X))
        if best is None or net > best[1]:
            best = cut, net
    return best
