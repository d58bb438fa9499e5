"""Print the polynomials of ``_core/kernels/simd/normal.h``, and their largest relative errors."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]


def fit(name: str, exact: Callable[[Floats], Floats], low: float, high: float, degree: int) -> None:
    """Minimise the largest relative error, by Lawson's reweighted least squares."""
    x = low + (high - low) * (1 + np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)) / 2
    y = exact(x)
    weights = np.ones_like(x)
    for _ in range(60):
        series = Chebyshev.fit(x, y, degree, w=np.sqrt(weights) / y)
        error = np.abs(series(x) / y - 1)
        weights *= error / (weights @ error) + 1e-12
    terms = ", ".join(f"{term:.9g}f" for term in series.convert(kind=Polynomial).coef)
    print(f"{name} ({error.max():.1e}): {terms}")


def scaled_tail(t: Floats) -> Floats:
    """Φ(−a) exp(a²/2) / t, where t = 1 / (1 + a/3)."""
    return special.erfcx(3 * (1 / t - 1) / np.sqrt(2)) / (2 * t)


def quantile_ratio(v: Floats) -> Floats:
    """Φ⁻¹(p) / (2p − 1), where v = −log 4p(1 − p)."""
    gap = np.sqrt(-np.expm1(-v))
    return -special.ndtri(np.exp(-v) / (2 * (1 + gap))) / gap


def tabulate_log_cdf() -> None:
    """Print the table of ``whole_sets.c``: a quintic about each whole number from −25 to 6."""
    offsets = np.cos(np.pi * (np.arange(64) + 0.5) / 64) / 2
    exact = special.log_ndtr(offsets[:, None] + np.arange(-25, 7))
    terms = np.polynomial.polynomial.polyfit(offsets, exact, 5)
    terms[np.abs(terms) < 5e-8] = 0
    error = np.abs(np.polynomial.polynomial.polyval(offsets, terms).T - exact).max()
    print(f"LOG_CDF ({error:.1e}, absolute):")
    for row in np.roll(terms, -25, axis=1):
        print("{" + ", ".join(f"{term:.9g}f" if term else "0" for term in row) + "},")


if __name__ == "__main__":
    fit("EXP2", np.exp2, -0.5, 0.5, 5)
    fit("LOG1P", lambda f: np.log1p(f) / f, 0.5**0.5 - 1, 2**0.5 - 1, 7)
    fit("TAIL", scaled_tail, 0, 1, 7)
    fit("BODY_QUANTILE", lambda x: quantile_ratio(x + 2.5), -2.5, 2.5, 7)
    fit("TAIL_QUANTILE", lambda x: quantile_ratio((x + 4) ** 2), 5**0.5 - 4, 1.7, 10)
    tabulate_log_cdf()
