"""Results as text: users' values made harmless, and tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dpplc.features.table import as_text, counted

_MAX_ROWS = 40


class Text(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def printable(value: Any) -> str:
    """Spell a user's value on one line, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in as_text(value))


def spelled(value: Any) -> str:
    """Spell a number to about four digits, with no exponent if it is of everyday size."""
    if not isinstance(value, float | np.floating):
        return printable(value)
    return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e13 else f"{value + 0:.4g}"


def table_lines(columns: Mapping[str, Sequence[Any] | np.ndarray]) -> Iterator[str]:
    """Yield a heading, and then the first rows. Text is set left, and numbers right."""
    cells = []
    for name, values in columns.items():
        texts = [printable(name), *map(spelled, values[:_MAX_ROWS])]
        side = "<" if len(values) and isinstance(values[0], str) else ">"
        cells.append([f"{text:{side}{max(map(len, texts))}}" for text in texts])
    yield from ("  ".join(row).rstrip() for row in zip(*cells, strict=True))
    if (n_more := max(map(len, columns.values())) - _MAX_ROWS) > 0:
        yield f"and {counted(n_more, 'more row')}"


class Tabular:
    """A result that prints as the table which ``to_dict`` returns."""

    def to_dict(self) -> dict[str, Any]:
        """Return the columns by name, ready for a data frame."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(table_lines(self.to_dict()))
