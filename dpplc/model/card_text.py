"""One class of a compact model or of a scorecard as text: its points, and its pieces."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Indices
from dpplc.features.table import as_text, counted, listed
from dpplc.model.compact import Piece, class_pieces, feature_spreads
from dpplc.model.curves import EffectCurve, effect_curve
from dpplc.model.explanation import Importances
from dpplc.model.state import ModelState
from dpplc.model.tabular import printable, spelled

WIDTH = 100
_MAX_POINTS = 8  # of one column in a scorecard
_MAX_SPECIAL = 3
_MAX_INDENT = 24
_MAX_PIECES, _BRIEF_PIECES = 12, 2
_MAX_SLOPES, _BRIEF_SLOPES = 15, 3
# Pieces share so many lines of slopes, but each has at least a few.
_SHARED_SLOPES, _FEWEST_SLOPES = 30, 6


@dataclass(frozen=True)
class ShownPieces:
    """A class's pieces, and which of their slopes a summary has room for."""

    code: int
    level: float
    pieces: list[Piece]
    spreads: Doubles  # by feature
    slopes: list[Indices]  # for each of the first pieces, the features that move its rows most

    @classmethod
    def of(cls, compact: ModelState, code: int, level: float, *, brief: bool) -> "ShownPieces":
        pieces, spreads = class_pieces(compact, code, level), feature_spreads(compact, code)
        shown = pieces[: _BRIEF_PIECES if brief else _MAX_PIECES]
        most = _BRIEF_SLOPES if brief else _MAX_SLOPES
        if not compact.is_scorecard:  # whose few slopes are all part of what one reads
            most = min(most, max(_SHARED_SLOPES // len(shown), _FEWEST_SLOPES))
        return cls(code, level, pieces, spreads, [_ranked(p, spreads)[:most] for p in shown])

    def full_lines(self) -> Iterator[str]:
        """Yield each piece's rules, and a table of its slopes."""
        for number, (piece, slopes) in enumerate(zip(self.pieces, self.slopes, strict=False)):
            yield from ("", self._heading(number))
            if piece.group_ids:
                ids = listed(map(_id, piece.group_ids))
                yield f"  {counted(len(piece.group_ids), 'group')}: {ids}"
            else:
                for position, rule in enumerate(piece.regions):
                    yield f"  {'or' if position else 'for':<3} {printable(rule)}"
            yield from self._table(piece, slopes)
        if n_hidden := len(self.pieces) - len(self.slopes):
            yield from ("", f"and {counted(n_hidden, 'smaller piece')}; see pieces()")

    def brief_lines(self) -> Iterator[str]:
        """Yield a piece's first rule, and what a standard deviation of a few features does."""
        for number, (piece, slopes) in enumerate(zip(self.pieces, self.slopes, strict=False)):
            first, *others = piece.regions or ("no rows",)
            more = f", or {counted(len(others), 'other region')}" if others else ""
            yield f"  {self._heading(number)}, for {printable(first)}{more}"
            sizes = piece.coef * self.spreads
            items = [f"{printable(piece.feature_names[i])} {sizes[i]:+z.2f}" for i in slopes]
            yield from wrapped("    per sd: ", items) if items else ()
        if n_hidden := len(self.pieces) - len(self.slopes):
            yield f"  and {counted(n_hidden, 'smaller piece')}"

    def _heading(self, number: int) -> str:
        n_rows, total = self.pieces[number].n_rows, sum(piece.n_rows for piece in self.pieces)
        return f"Piece {number}: {counted(n_rows, 'row')} ({n_rows / total:.0%})"

    def _table(self, piece: Piece, slopes: Indices) -> Iterator[str]:
        rows = [
            (printable(piece.feature_names[i]), piece.coef[i], *piece.coef_interval[:, i])
            for i in slopes
        ]
        rows.append(("(intercept)", piece.intercept, *piece.intercept_interval))
        sizes = [f" {size:>8.2f}" for size in (piece.coef * self.spreads)[slopes]]
        width, interval = max(len(row[0]) for row in rows), f"{100 * self.level:g}% interval"
        yield f"    {'':<{width}} {'coef':>11} {interval:>23}{'   per sd' * bool(sizes)}"
        for (name, *values), size in zip(rows, [*sizes, ""], strict=True):
            yield f"    {name:<{width}} " + " ".join(f"{value:>11.4g}" for value in values) + size
        if n_hidden := len(_ranked(piece, self.spreads)) - len(slopes):
            yield f"    and {counted(n_hidden, 'feature')} of less weight; see pieces()"


def points_lines(state: ModelState, code: int, level: float, most: int) -> Iterator[str]:
    """Yield a scorecard's points, for the columns that matter most."""
    terms, names = state.terms, [source.name for source in state.encoding.used]
    assert terms is not None
    if state.assessment is not None:
        names = list(Importances.of(state, state.assessment.importances))
    with_terms = {state.encoding.features[source].column for source in terms.sources[:, 0]}
    names = [name for name in names if name in with_terms]
    width = min(max((len(printable(name)) for name in names[:most]), default=0), _MAX_INDENT)
    for name in names[:most]:
        points = _column_points(effect_curve(state, name, code, level))
        yield from wrapped(f"  {printable(name):<{width}}  ", points, width + 4)
    if n_hidden := len(names[most:]):
        yield f"  and {counted(n_hidden, 'column')} of less weight; see curve()"
    if n_pairs := np.count_nonzero(terms.sources[:, 1] >= 0):
        yield f"  and points for {counted(int(n_pairs), 'pair')} of categories; see the SQL export"


def wrapped(start: str, items: Iterable[str], indent: int | None = None) -> list[str]:
    """Return lines that list some items after ``start``, and that break only between them."""
    lines = textwrap.wrap(
        ",  ".join(item.replace(" ", "\0") for item in items),
        WIDTH,
        initial_indent=start,
        subsequent_indent=" " * (len(start) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def _ranked(piece: Piece, spreads: Doubles) -> Indices:
    """Return the features that have a slope, by what it does for a standard deviation."""
    used = np.flatnonzero((spreads > 0) & piece.coef_interval.any(axis=0))
    return used[np.argsort(-np.abs(piece.coef * spreads)[used], kind="stable")]


def _id(group_id: Any) -> Any:
    return group_id if isinstance(group_id, int | float | tuple) else as_text(group_id)


def _column_points(curve: EffectCurve) -> Iterator[str]:
    n_values = len(curve.x)
    if curve.x.dtype == object:  # the levels that are most surely not average, best first
        sureness = np.abs(curve.effect) / (curve.upper - curve.lower + 1e-9)
        shown = np.argsort(-sureness, kind="stable")[:_MAX_POINTS]
        shown = shown[np.argsort(-curve.effect[shown], kind="stable")]
    else:
        shown = np.unique(np.linspace(0, n_values - 1, _MAX_POINTS).round().astype(int))
    for value, effect in zip(curve.x[shown].tolist(), curve.effect[shown], strict=True):
        yield f"{spelled(value)}: {effect:+z.2f}"
    special = sorted(curve.special.items(), key=lambda item: (item[0] is not None, -abs(item[1])))
    for value, effect in special[:_MAX_SPECIAL]:
        yield f"{'missing' if value is None else f'exactly {spelled(value)}'}: {effect:+z.2f}"
    if n_more := n_values - len(shown) + len(special[_MAX_SPECIAL:]):
        yield f"and {n_more:,} more"
