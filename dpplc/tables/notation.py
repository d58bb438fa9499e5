"""How text spells numbers, dates and missing values."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "?"}
)
# These could be a class or a group, so they mean missing only in a feature.
VAGUE_WORDS = frozenset({"none", "nil", "missing", "-", "--", "–", "—", "."})
USUAL_MISSING = MISSING_WORDS | VAGUE_WORDS


@dataclass(frozen=True)
class Notation:
    """The conventions of a file or a column. None stands for not known."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


def setting(name: str) -> str:
    """A reading option for a message, as the command line and Python each spell it."""
    return f"--{name.replace('_', '-')} ({name}= in read_table)"
