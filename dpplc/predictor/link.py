"""From the parses' pooled probabilities to the classes', and from those to scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dpplc.array_types import Doubles
from dpplc.invariants import check_array, require

# Log odds are about this many times a probit's margin, where probabilities are not near 0 or 1.
LOGITS_A_PROBIT = 1.9
SURE = 1e-15  # a probability nearer than this to 0 or 1 is lost to rounding
_LARGEST_TERM = 1e6


@dataclass(frozen=True, eq=False)
class Calibration:
    """Weighs the parses against the shared terms, by a map fitted on held-out rows.

    The probabilities are the softmax of these scores, the first of two classes scoring 0::

        sharpness * log((pooled + ODDS_FLOOR) / (1 - pooled + ODDS_FLOOR))
            + term_weight * clip(the sum of the shared terms, -SUM_LIMIT, SUM_LIMIT) + offsets

    The sum stops where the log odds do, or a negative weight would turn the surest rows about.
    """

    sharpness: float
    offsets: Doubles  # one for each tuple of members
    term_weight: float = 0.0

    def __post_init__(self) -> None:
        check_array("calibration offsets", self.offsets, np.float64, (None,))
        require(0 < self.sharpness < _LARGEST_TERM, "a calibration's sharpness must be in range")
        require(abs(self.term_weight) < _LARGEST_TERM, "the terms' weight must be in range")


def probit_score(probabilities: Doubles) -> Doubles:
    """Return Φ⁻¹ of probabilities, which stops short of infinity."""
    return ndtri(probabilities.clip(SURE, 1 - SURE))
