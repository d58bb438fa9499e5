"""One column of the matrix that a model sees, and how a cell gives it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dpplc.array_types import Doubles
from dpplc.invariants import require

# The codes of a level that is too rare to be named or is new, and of a gap where training had none.
RARE, UNKNOWN = -1, -2
FLOAT32_LIMIT = 1e38


class Cycle(NamedTuple):
    """Whole steps round a clock: ``floor(rate * days + shift)``, modulo ``n_steps``."""

    rate: float
    shift: float
    n_steps: int


# Each shift holds half a second, so that rounding cannot put a whole hour in the one before.
_NUDGE = 0.5 / 86_400
CYCLES = {
    "hour": Cycle(24.0, 24 * _NUDGE, 24),
    "weekday": Cycle(1.0, 3 + _NUDGE, 7),  # 1970 began on a Thursday
    "season": Cycle(52 / 365.2425, _NUDGE / 7, 52),
}
DAYS_LIMIT = 1e9
KINDS = ("number", "rank", "missing", "code", *CYCLES)


@dataclass(frozen=True)
class Feature:
    """A number that is computed from one cell of ``column``.

    =======  ==========================================================================
    kind     value
    =======  ==========================================================================
    number   the cell, or ``fill`` if it is missing. A boolean is 0 or 1, and a date is
             days since 1970-01-01 UTC, with the time of day as a fraction
    rank     that number, mapped by the straight lines from ``knots`` to ``heights``,
             which are flat beyond the ends
    missing  1 if the number is missing, else 0
    code     the text's position in its source's ``levels``, or ``RARE`` if it is not
             there; ``fill`` if the cell is missing, which is ``UNKNOWN`` if training had
             no gaps
    hour     of a date, from 0 to 23 in UTC; ``fill`` if it is missing
    weekday  likewise, from 0 for Monday to 6
    season   likewise, in 52nd parts of the year, from 0 for the start of January
    =======  ==========================================================================

    With ``is_float32`` a number is first rounded to float32, so that a value such as 9.99 finds
    its own effect whichever precision it comes in.

    Hyperplanes that people read see a code as one-hot columns: one for each of the ``indicated``
    codes, which had these ``shares`` of the rows. If ``is_pooled``, the others are all zeros.
    """

    column: str
    kind: Literal["number", "rank", "missing", "code", "hour", "weekday", "season"]
    fill: float = 0.0
    is_float32: bool = False
    knots: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()
    indicated: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()
    is_pooled: bool = False

    def __post_init__(self) -> None:
        require(abs(self.fill) < np.inf, "fills must be finite")
        are_shares = all(0 <= share <= 1 for share in self.shares)
        require(are_shares and len(self.shares) == len(self.indicated), "levels must have shares")
        require(self.is_numeric or not self.is_float32, "only numbers are rounded")
        is_mapped = len(self.knots) == len(self.heights) and len(self.knots) != 1
        require(is_mapped and bool(self.knots) == (self.kind == "rank"), "ranks must have knots")
        if self.knots:
            points = np.array([self.knots, self.heights])
            rises = np.isfinite(points).all() and (points[:, 1:] > points[:, :-1]).all()
            require(rises, "a rank's knots and heights must ascend")

    @property
    def name(self) -> str:
        suffix = {"number": "", "code": "", "missing": " is missing"}
        return self.column + suffix.get(self.kind, f" {self.kind}")

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "rank")

    def of_numbers(self, values: Doubles) -> Doubles:
        """Return a numeric feature's value for each of these numbers."""
        if self.is_float32:
            values = values.clip(-FLOAT32_LIMIT, FLOAT32_LIMIT).astype(np.float32).astype(float)
        return np.interp(values, self.knots, self.heights) if self.knots else values

    def to_numbers(self, values: Doubles) -> Doubles:
        """Return numbers that give a numeric feature these values."""
        return np.interp(values, self.heights, self.knots) if self.knots else values


class OneHot(NamedTuple):
    """One of ``model.feature_names``: the feature at ``source``, or whether that is ``code``."""

    name: str
    column: str
    kind: str  # that of a column of numbers, dates or booleans; or "level" or "missing"
    source: int
    code: int | None = None

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "date")
