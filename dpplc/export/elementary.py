"""The functions that SQL and ONNX lack in float64, in terms of those they have."""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from dpplc.export.expressions import Expression, Formula, Term, call

_TAIL_UNIT = 4.0
_TAIL_DEGREE = 14


def rewrite(term: Term, functions: Mapping[str, Formula]) -> Term:
    """Replace each call of one of these functions by its definition."""
    if not isinstance(term, Expression) or not term.operands:
        return term
    operands = [rewrite(operand, functions) for operand in term.operands]
    if term.name in functions:
        return functions[term.name](*operands)
    return call(term.name, *operands)


def float32(x: Expression) -> Expression:
    """Round to 24 bits, by Veltkamp's splitting."""
    spread = x * (2**29 + 1)
    return spread - (spread - x)


def normal_cdf(x: Expression) -> Expression:
    """Φ, to a relative 1e-9 in the lower tail too, where small scores are divided by their sum.

    The tail beyond |x| is exp(-x²/2) times u times a polynomial in u = 1/(1 + |x|/4).
    """
    u = 1 / (1 + call("abs", x) / _TAIL_UNIT)
    highest, *others = _tail_coefficients()
    series = u * highest
    for coefficient in others:
        series = (series + coefficient) * u
    tail = call("exp", -0.5 * x * x) * series
    return call("if_positive", x, 1, 0) + call("if_positive", x, -1, 1) * tail


@functools.cache
def _tail_coefficients() -> list[float]:
    def series(u: np.ndarray) -> np.ndarray:
        return erfcx(_TAIL_UNIT * (1 / u - 1) / np.sqrt(2)) / (2 * u)

    fitted = Chebyshev.interpolate(series, _TAIL_DEGREE, domain=[0, 1])
    return fitted.convert(kind=Polynomial).coef[::-1].tolist()
