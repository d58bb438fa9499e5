"""The ``"python"`` backend: plain loops over lists, and the standard library."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

Vector = list[float]
Matrix = list[Vector]

FAR_MEAN = -30.0  # below this, Φ(mean) comes close to underflow
_quantile = NormalDist().inv_cdf


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    """The dot product over the shorter length."""
    total = 0.0
    for x, y in zip(a, b):  # noqa: B905  (triangular rows are short)
        total += x * y
    return total


def positive_normal(mean: float, rng: random.Random) -> float:
    """Equation (12): draw z ~ N(mean, 1) given z > 0."""
    if mean >= FAR_MEAN:
        mass = 0.5 * math.erfc(-mean / math.sqrt(2))
        return mean - _quantile((rng.random() or 2**-54) * mass)
    while True:  # rejection from an exponential
        z = rng.expovariate(-mean)
        if rng.expovariate(1) > z * z / 2:
            return z


def cholesky(matrix: Matrix) -> Matrix:
    """Return the rows of L, each up to its diagonal, where LLᵀ is the matrix."""
    factor: Matrix = []
    for i, entries in enumerate(matrix):
        row = solve_lower(factor, entries[:i])
        pivot = entries[i] - dot(row, row)
        if pivot <= 0:
            raise ArithmeticError("the matrix is not positive definite")
        factor.append([*row, math.sqrt(pivot)])
    return factor


def solve_lower(factor: Matrix, b: Vector) -> Vector:
    """Return L⁻¹b."""
    x: Vector = []
    for row, entry in zip(factor, b, strict=True):
        x.append((entry - dot(row, x)) / row[-1])
    return x


def solve_upper(factor: Matrix, b: Vector) -> Vector:
    """Return L⁻ᵀb."""
    x = list(b)
    for i in reversed(range(len(x))):
        x[i] /= factor[i][i]
        for k in range(i):
            x[k] -= factor[i][k] * x[i]
    return x


def log_piece_fit(w: Vector, shift: Vector, gram: Matrix) -> float:
    """The log of the product in equation (10), less its terms in z alone: wᵀb − ½ wᵀSw."""
    return dot(w, shift) - dot(w, [dot(row, w) for row in gram]) / 2


def relative_weights(logs: Vector) -> Vector:
    """Return weights in proportion to exp(logs), without underflow."""
    largest = max(logs)
    return [math.exp(value - largest) for value in logs]


class LoopChain:
    """A chain whose pieces are numbered by ``piece_of`` and have ``weights``."""

    def __init__(
        self,
        groups: list[Matrix],
        offsets: Matrix | None,
        sigma: float,
        concentration: float,
        together: bool,
        seed: int,
    ) -> None:
        d = next(len(rows[0]) for rows in groups if rows)
        self._groups, self._rng = groups, random.Random(seed)
        self._offsets = offsets or [[0.0] * len(rows) for rows in groups]
        self._log_new = math.log(concentration) - d * math.log(sigma)
        self._grams: list[Matrix] = []
        self._factors: list[Matrix] = []
        for rows in groups:
            columns = [[row[a] for row in rows] for a in range(d)]
            gram = [[dot(a, b) for b in columns] for a in columns]
            self._grams.append(gram)
            # Equation (3): Λ_j = S_j + σ⁻²I.
            precision = [[s + (a == b) / sigma**2 for b, s in enumerate(gram[a])] for a in range(d)]
            self._factors.append(cholesky(precision))
        self.piece_of = [0 if together else j for j in range(len(groups))]
        self.weights = {piece: [0.0] * d for piece in self.piece_of}
        self._counts = Counter(self.piece_of)
        self._next_piece = len(groups)

    def sweep(self) -> None:
        shifts = [self._draw_shift(j) for j in range(len(self._groups))]
        for j, shift in enumerate(shifts):
            self._draw_group(j, shift)

    def _draw_shift(self, j: int) -> Vector:
        """Draw group j's z, and return b_j."""
        w = self.weights[self.piece_of[j]]
        shift = [0.0] * len(w)
        for row, offset in zip(self._groups[j], self._offsets[j], strict=True):
            z = positive_normal(offset + dot(w, row), self._rng) - offset
            for a, x in enumerate(row):
                shift[a] += z * x
        return shift

    def _draw_group(self, j: int, shift: Vector) -> None:
        """Equation (11)."""
        old, factor = self.piece_of[j], self._factors[j]
        self._counts[old] -= 1
        if not self._counts[old]:
            del self._counts[old], self.weights[old]
        u = solve_lower(factor, shift)
        gammas = relative_weights(self._log_gamma_weights(j, shift, u))
        (piece,) = self._rng.choices([self._next_piece, *self.weights], gammas)
        if piece == self._next_piece:
            # Equation (2): w = L⁻ᵀ(u + ε).
            self.weights[piece] = solve_upper(factor, [x + self._rng.gauss() for x in u])
            self._next_piece += 1
        self.piece_of[j] = piece
        self._counts[piece] += 1

    def _log_gamma_weights(self, j: int, shift: Vector, u: Vector) -> Vector:
        """Equations (9) and (10), up to a constant: a new piece, then each piece."""
        log_diagonal = sum(math.log(row[-1]) for row in self._factors[j])
        logs = [self._log_new - log_diagonal + dot(u, u) / 2]
        for piece, w in self.weights.items():
            logs.append(math.log(self._counts[piece]) + log_piece_fit(w, shift, self._grams[j]))
        return logs
