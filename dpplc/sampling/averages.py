"""The mean and the spread of the groups' weights in each draw: over these groups, or over all.

Both are of *contrasts*, a matrix whose columns are the linear functions of a group's weights that
are wanted. Results are shaped (chain, draw, contrast).
"""

import numpy as np

from dpplc.array_types import Doubles
from dpplc.sampling.posterior import Posterior


def over_groups(posterior: Posterior, contrasts: Doubles) -> tuple[Doubles, Doubles]:
    """Return the mean and the standard deviation over the known groups, counted by their rows."""
    shares = posterior.group_sizes / posterior.group_sizes.sum()
    pieces = (posterior._first_piece[..., None] + posterior.assignments).ravel()
    firsts, apart = _about_the_first_piece(posterior)
    apart = apart @ contrasts
    masses = np.bincount(pieces, np.tile(shares, len(firsts)))[:, None]
    mean, squares = _by_draw(posterior, masses * apart), _by_draw(posterior, masses * apart**2)
    if posterior.deviations is not None:
        own = contrasts[posterior._random]
        deviations = posterior.deviations.reshape(len(firsts), len(shares), -1)
        weighted = deviations * shares[:, None]
        totals = np.column_stack(
            [np.bincount(pieces, u.ravel()) for u in weighted.transpose(2, 0, 1)]
        )
        mean += _by_draw(posterior, totals) @ own
        squares += 2 * _by_draw(posterior, apart * (totals @ own))
        squares += (weighted.swapaxes(1, 2) @ deviations @ own * own).sum(axis=1)
    return _shaped(posterior, firsts @ contrasts, mean, squares)


def over_population(posterior: Posterior, contrasts: Doubles) -> tuple[Doubles, Doubles]:
    """Return the same over all the groups that there could be. They are the same on every call.

    Given a draw, G is its pieces and a fresh Dirichlet process, in shares that are
    Dirichlet(m₁, …, m_K, λ). That process's mean is taken to be normal. It has the base measure's
    variance over λ + 1, which leaves the rest of that variance about it.
    """
    rng, (firsts, apart) = np.random.default_rng(0), _about_the_first_piece(posterior)
    pieces = (posterior._first_piece[..., None] + posterior.assignments).ravel()
    concentration = posterior.concentration.reshape(-1, 1)
    masses, fresh = rng.gamma(np.bincount(pieces))[:, None], rng.gamma(concentration)
    variances = np.square(posterior.base_scale.reshape(firsts.shape), dtype=np.float64)
    fresh_apart = posterior.base_mean.reshape(firsts.shape) - firsts
    fresh_apart += np.sqrt(variances / (1 + concentration)) * rng.standard_normal(firsts.shape)
    apart, fresh_apart = apart @ contrasts, fresh_apart @ contrasts
    within = (variances * (concentration / (1 + concentration))) @ contrasts**2
    total = _by_draw(posterior, masses) + fresh
    mean = (_by_draw(posterior, masses * apart) + fresh * fresh_apart) / total
    squares = (_by_draw(posterior, masses * apart**2) + fresh * (fresh_apart**2 + within)) / total
    if (scales := posterior.deviation_scale) is not None:
        squares += np.square(scales.reshape(firsts.shape), dtype=np.float64) @ contrasts**2
    return _shaped(posterior, firsts @ contrasts, mean, squares)


def _about_the_first_piece(posterior: Posterior) -> tuple[Doubles, Doubles]:
    """Return each draw's first piece, and every piece less that: exactly 0 in a shared column."""
    weights = posterior.piece_weights.astype(np.float64)
    firsts = weights[posterior._first_piece.ravel()]
    return firsts, weights - firsts.repeat(posterior.n_pieces.ravel(), axis=0)


def _by_draw(posterior: Posterior, by_piece: np.ndarray) -> Doubles:
    return np.add.reduceat(by_piece, posterior._first_piece.ravel())


def _shaped(
    posterior: Posterior, origin: Doubles, mean: Doubles, squares: Doubles
) -> tuple[Doubles, Doubles]:
    shape = (*posterior.n_pieces.shape, origin.shape[1])
    return (origin + mean).reshape(shape), np.sqrt(np.maximum(squares - mean**2, 0)).reshape(shape)
