"""The formulas of a prediction, written once for every format.

Beside ``+ - * /`` they use ``abs``, ``exp``, ``log``, ``sqrt``, ``clip(x, low, high)``,
``floor``, ``if_positive(x, then, otherwise)``, ``float32(x)`` and ``normal_cdf(x)``.
"""

from dpplc._core.trees.scoring import ODDS_FLOOR, SHARE_FLOOR, SUM_LIMIT
from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.export.expressions import Expression, Formula, Term, call
from dpplc.features.feature import DAYS_LIMIT, FLOAT32_LIMIT
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.predictor.predictor import Predictor

# Keeps a logarithm finite. onnxruntime drops the addition of a constant that is 0 in float32.
_NEGLIGIBLE = 1e-30


def rounded(value: Expression) -> Expression:
    """A number that a feature reads as a float32; see `Feature`."""
    return call("float32", call("clip", value, -FLOAT32_LIMIT, FLOAT32_LIMIT))


def cycle_step(days: Expression, rate: Term, shift: Term, count: Term) -> Expression:
    """A date's hour, weekday or season; see `Cycle`."""
    steps = call("floor", rate * call("clip", days, -DAYS_LIMIT, DAYS_LIMIT) + shift)
    return steps - count * call("floor", (steps + 0.5) / count)


def scaled(value: Expression, center: Term, scale: Term) -> Expression:
    """A feature on the common scale; see `Scaling`."""
    return call("float32", call("clip", (value - center) / scale, -SCALED_LIMIT, SCALED_LIMIT))


def pair_key(first: Term, second: Expression) -> Expression:
    """What a term of two features looks up; see `Terms`."""
    return first + PAIR_STRIDE * second


def interpolated(
    x: Expression, low: Expression, high: Expression, start: Expression, end: Expression
) -> Expression:
    """A curve's value, from two neighbouring keys and their values; see `Terms`."""
    return start + call("clip", (x - low) / (high - low), 0, 1) * (end - start)


def ramp(x: Term, low: Term, high: Term, slope: Term) -> Expression:
    """One term of a warped column; see `Warp`."""
    return slope * (call("clip", x, low, high) - low)


def right_share(past: Expression, width: Expression) -> Expression:
    """The share of a row that goes right at a cut; see `TreeGate`."""
    s = call("clip", past / width, -1, 1)
    soft, hard = 0.5 + s * (3 - s * s) / 4, call("if_positive", past, 1, 0)
    return call("if_positive", width, soft, hard)


def standardised(margin: Expression, variance: Expression) -> Expression:
    """A group's margin, shrunk for the variance of its weights."""
    return margin / call("sqrt", 1 + variance)


def vote(margin: Expression, variance: Expression) -> Expression:
    """What a group adds to its class's average; see `Moments`."""
    return call("normal_cdf", standardised(margin, variance))


def weighted_sum(total: Expression, weight: Term) -> Expression:
    """What the sum of a class's shared terms adds to its score; see `Calibration`."""
    return weight * call("clip", total, -SUM_LIMIT, SUM_LIMIT)


def link(model: Predictor) -> Formula:
    """Return this model's ``score``; see `Predictor.combine`."""

    def score(average: Expression, offset: Term) -> Expression:
        """A class's log probability, up to a constant; that of the first of two classes is 0.

        ``offset`` includes the ``weighted_sum`` of any shared terms.
        """
        p = call("clip", average, 0, 1)
        if model.calibration is not None:
            return model.calibration.sharpness * _log_odds(p, ODDS_FLOOR) + offset
        if model.n_scored == 1:
            return _log_odds(p, _NEGLIGIBLE) + offset
        return call("log", p + SHARE_FLOOR) + offset

    return score


def own_odds(average: Expression, offset: Term) -> Expression:
    """The log odds of an anchor against all the other classes; see `Predictor`."""
    return _log_odds(call("clip", average, 0, 1), ODDS_FLOOR) + offset


def all_of(model: Predictor) -> tuple[Formula, ...]:
    of_terms = pair_key, interpolated, weighted_sum
    return rounded, cycle_step, scaled, *of_terms, ramp, right_share, vote, link(model), own_odds


def _log_odds(p: Expression, floor: float) -> Expression:
    return call("log", (p + floor) / (1 - p + floor))
