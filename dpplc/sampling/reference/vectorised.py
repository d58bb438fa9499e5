"""The ``"numpy"`` backend: whole-array operations, with all that does not change cached."""

import random

import numpy as np
from scipy.special import ndtr, ndtri

from dpplc.array_types import Floats
from dpplc.sampling.reference import loops


def positive_normals(means: Floats, rng: np.random.Generator) -> Floats:
    """Equation (12): draw z ~ N(mean, 1) given z > 0, by the inverse CDF."""
    z = ndtr(means)
    z *= rng.random(len(means))
    np.subtract(means, ndtri(z, out=z), out=z)
    if means.min() < loops.FAR_MEAN:
        far, scalar_rng = means < loops.FAR_MEAN, random.Random(rng.random())
        z[far] = [loops.positive_normal(mean, scalar_rng) for mean in means[far]]
    return z


def precision_factors(grams: Floats, sigma: float) -> Floats:
    """Equation (3): the L_j for which L_j L_jᵀ = Λ_j = S_j + σ⁻²I."""
    return np.linalg.cholesky(grams + np.eye(grams.shape[-1]) / sigma**2)


def log_new_piece_weights(log_constants: Floats, whitened: Floats) -> Floats:
    """Equation (9): log λA_j, given its terms without z, and u_j = L_j⁻¹b_j."""
    return log_constants + 0.5 * np.einsum("ja,ja->j", whitened, whitened)


def log_piece_weights(log_counts: Floats, weights: Floats, shift: Floats, gram: Floats) -> Floats:
    """Equation (10): log m_c + w_cᵀb_j − ½ w_cᵀS_j w_c, for every piece c."""
    return log_counts + np.einsum("ca,ca->c", shift - 0.5 * weights.dot(gram), weights)


def new_weights(inverse_factor: Floats, whitened: Floats, rng: np.random.Generator) -> Floats:
    """Equation (2): w ~ N(Λ_j⁻¹b_j, Λ_j⁻¹), which is L_j⁻ᵀ(u_j + ε)."""
    return (whitened + rng.standard_normal(len(whitened))) @ inverse_factor


class VectorChain:
    """A chain whose pieces are numbered by ``piece_of`` and have ``weights``."""

    def __init__(
        self,
        groups: list[Floats],
        offsets: list[Floats] | None,
        sigma: float,
        concentration: float,
        together: bool,
        seed: int,
    ) -> None:
        n_groups, d = len(groups), groups[0].shape[1]
        # Both products with a group's rows are quickest by columns.
        self._groups = [np.asfortranarray(rows) for rows in groups]
        self._offsets = None if offsets is None else np.concatenate(offsets)
        self._rng = np.random.default_rng(seed)
        ends = np.cumsum([len(rows) for rows in groups]).tolist()
        self._spans = list(map(slice, [0, *ends], ends))
        self._margins = np.empty(ends[-1])
        self._grams = np.array([rows.T @ rows for rows in groups])
        factors = precision_factors(self._grams, sigma)
        self._inverse_factors = np.linalg.inv(factors)
        log_diagonals = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        self._log_constants = np.log(concentration) - d * np.log(sigma) - log_diagonals
        self._logs = np.concatenate([[-np.inf], np.log(np.arange(1, n_groups + 1))])
        self.piece_of = np.zeros(n_groups, np.intp) if together else np.arange(n_groups)
        self.weights = np.zeros((self.piece_of.max() + 1, d))

    def sweep(self) -> None:
        self._draw_groups(self._draw_shifts())

    def _draw_shifts(self) -> Floats:
        """Draw every z, and return each group's b_j."""
        rows_and_spans = list(zip(self._groups, self._spans, strict=True))
        for (rows, span), w in zip(rows_and_spans, self.weights[self.piece_of], strict=True):
            rows.dot(w, out=self._margins[span])
        if self._offsets is None:
            z = positive_normals(self._margins, self._rng)
        else:
            z = positive_normals(self._margins + self._offsets, self._rng) - self._offsets
        return np.array([z[span].dot(rows) for rows, span in rows_and_spans])

    def _draw_groups(self, shifts: Floats) -> None:
        """Equation (11), for each group in turn. The largest log γ plus Gumbel noise is a draw."""
        rng, piece_of, weights = self._rng, self.piece_of, self.weights
        counts = np.bincount(piece_of)
        whitened = np.einsum("jab,jb->ja", self._inverse_factors, shifts)
        new = log_new_piece_weights(self._log_constants, whitened) + rng.gumbel(size=len(shifts))
        for j, (shift, gram) in enumerate(zip(shifts, self._grams, strict=True)):
            counts[piece_of[j]] -= 1
            scores = log_piece_weights(self._logs[counts], weights, shift, gram)
            scores += rng.gumbel(size=len(scores))
            piece = int(scores.argmax())
            if new[j] > scores[piece]:
                piece = int(counts.argmin())
                if counts[piece]:
                    piece = len(counts)
                    counts, weights = np.append(counts, 0), np.vstack([weights, weights[0]])
                weights[piece] = new_weights(self._inverse_factors[j], whitened[j], rng)
            piece_of[j] = piece
            counts[piece] += 1
        occupied = counts > 0
        self.piece_of, self.weights = (occupied.cumsum() - 1)[piece_of], weights[occupied]
