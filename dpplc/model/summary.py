"""A model as plain text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dpplc.features.table import as_text, counted, listed, quoted
from dpplc.model.compact import Piece, class_pieces
from dpplc.model.ensemble import Member
from dpplc.model.state import ModelState
from dpplc.partition.gates import NearestGate
from dpplc.partition.terms import Terms
from dpplc.sampling.diagnostics import Diagnostics, diagnose
from dpplc.sampling.posterior import Posterior

_MAX_PIECES = 12
_MAX_FEATURES = 15
_MAX_COUNTS = 8


class Text(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def printable(value: Any) -> str:
    """Spell a user's value on one line, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in as_text(value))


def headline(state: ModelState) -> str:
    """Return the model's sizes in one line."""
    members = state.ensemble.members[0]
    parts = [
        counted(int(members[0].posterior.group_sizes.sum()), "row"),
        counted(len(state.encoding.as_one_hot.features), "feature"),
        f"{len(state.classes):,} classes",
    ]
    if state.group_ids is not None:
        parts.append(counted(len(state.group_ids), "given group"))
    elif not state.is_compact:
        parts.append(counted(len(members), "parse"))
    flags = {"compact": state.is_compact, "interrupted": state.interrupted}
    return ", ".join(parts + [name for name, is_set in flags.items() if is_set])


def count_shares(posterior: Posterior) -> dict[int, float]:
    """Return the posterior probability of each number of pieces."""
    counts, n_draws = np.unique(posterior.n_pieces, return_counts=True)
    return dict(zip(counts.tolist(), (n_draws / n_draws.sum()).tolist(), strict=True))


def diagnostics_of(state: ModelState) -> Diagnostics:
    """Check the posterior of each class and parse."""
    labels = state.classes.tolist()
    return diagnose(
        (labels[code], parse, member.posterior)
        for code in state.decided_codes
        for parse, member in enumerate(state.members_of(code))
    )


def summarise(state: ModelState, compact: ModelState | None, level: float) -> str:
    """Return the summary of a model, given its compact form if it has one."""
    lines = [f"dpplc model: {headline(state)}", f"Classes: {listed(state.classes)}"]
    if state.ensemble.terms is not None:
        lines.append(_shared_terms(state.ensemble.terms, state.encoding.is_code))
    for code in state.decided_codes:
        lines += ["", f"Class {quoted(state.classes[code])} against the rest"]
        if compact is not None:
            lines.append(f"Number of pieces: {_counts(compact.members_of(code)[0].posterior)}")
        if state.group_ids is None and not state.is_compact:
            lines += _parses(state.members_of(code))
        elif len(state.members_of(code)) > 1:
            lines.append("The full model averages this with a fit to quantile-normalised features.")
        if compact is not None:
            lines += _pieces(class_pieces(compact, code, level), compact, level)
    lines += ["", "Convergence", str(diagnostics_of(state))]
    if compact is not None and state.compact is not None:
        lines += ["", "Convergence of the compact model", str(diagnostics_of(compact))]
    return Text("\n".join(lines))


def _shared_terms(terms: Terms, is_code: np.ndarray) -> str:
    first, second = terms.sources[terms.n_curves :].T
    counts: dict[str, Any] = {
        "curve": terms.n_curves,
        "category table": np.count_nonzero(is_code[first] & (second < 0)),
        "spike table": np.count_nonzero(~is_code[first] & (second < 0)),
        "pair table": np.count_nonzero(second >= 0),
    }
    found = ", ".join(counted(int(count), noun) for noun, count in counts.items() if count)
    return f"Shared terms of the full model: {found or 'an intercept only'}"


def _counts(posterior: Posterior) -> str:
    shares = {k: share for k, share in count_shares(posterior).items() if share >= 0.005}
    if 0 < len(shares) <= _MAX_COUNTS:
        return ", ".join(f"P({count}) = {share:.2f}" for count, share in shares.items())
    low, middle, high = np.quantile(posterior.n_pieces, [0.05, 0.5, 0.95], method="nearest")
    return f"median {middle}, and {low} to {high} in 90% of draws"


def _parses(members: Sequence[Member]) -> Iterator[str]:
    groups = np.mean([member.gate.n_groups for member in members])
    pieces = np.mean([member.posterior.n_pieces.mean() for member in members])
    yield (
        f"That is for the compact model, shown below. The full model's parses average "
        f"{groups:.1f} groups and {pieces:.1f} pieces."
    )
    leftovers = [m.gate.n_leftovers for m in members if isinstance(m.gate, NearestGate)]
    if leftovers:
        yield f"Leftovers, rows that fit no separable group: {np.mean(leftovers):,.0f} a parse."


def _pieces(pieces: list[Piece], state: ModelState, level: float) -> Iterator[str]:
    total = sum(piece.n_rows for piece in pieces)
    for number, piece in enumerate(pieces[:_MAX_PIECES]):
        yield ""
        yield f"Piece {number}: {counted(piece.n_rows, 'row')} ({piece.n_rows / total:.0%})"
        if piece.group_ids:
            ids = listed(map(_id, piece.group_ids))
            yield f"  {counted(len(piece.group_ids), 'group')}: {ids}"
        else:
            for position, rule in enumerate(piece.regions):
                yield f"  {'or' if position else 'for':<3} {printable(rule)}"
        yield from _coefficients(piece, state.scaling.scale, level)
    if len(pieces) > _MAX_PIECES:
        yield f"\nand {counted(len(pieces) - _MAX_PIECES, 'smaller piece')}; see pieces()"


def _id(group_id: Any) -> Any:
    return group_id if isinstance(group_id, int | float | tuple) else as_text(group_id)


def _coefficients(piece: Piece, scale: np.ndarray, level: float) -> Iterator[str]:
    shown = np.sort(np.argsort(-np.abs(piece.coef * scale), kind="stable")[:_MAX_FEATURES])
    rows = [
        (printable(piece.feature_names[i]), piece.coef[i], *piece.coef_interval[:, i])
        for i in shown
    ]
    rows.append(("(intercept)", piece.intercept, *piece.intercept_interval))
    width = max(len(row[0]) for row in rows)
    yield f"    {'':<{width}} {'coef':>11} {f'{100 * level:g}% interval':>23}"
    for name, *values in rows:
        yield f"    {name:<{width}} " + " ".join(f"{value:>11.4g}" for value in values)
    if len(scale) > len(shown):
        yield f"    and {counted(len(scale) - len(shown), 'feature')} of less weight; see pieces()"
