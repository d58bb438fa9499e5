"""A model as plain text, and as HTML for notebooks."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dpplc.features.table import as_text, counted, listed, quoted
from dpplc.features.weights import MEANINGS
from dpplc.model.compact import Piece, class_pieces, feature_spreads
from dpplc.model.curves import EffectCurve, effect_curve
from dpplc.model.effects import consensus_lines, effect_traces, population_lines
from dpplc.model.explanation import Importances
from dpplc.model.state import ModelState
from dpplc.model.tabular import Text, printable, spelled
from dpplc.predictor.gates import NearestGate
from dpplc.predictor.terms import Terms
from dpplc.sampling.diagnostics import Diagnostics, diagnose
from dpplc.sampling.posterior import Posterior

_MAX_PIECES = 12
_MAX_FEATURES = 15
_MAX_COUNTS = 8
_MAX_POINTS = 8  # of one column in a scorecard
_MAX_SPECIAL = 3
_WIDTH = 100
_WORSE_FACTOR = 1.3  # in log loss, by which the compact model is much worse than the full one


def headline(state: ModelState) -> str:
    """Return the model's sizes in one line."""
    posteriors = state.posteriors[0]
    parts = [
        counted(int(posteriors[0].group_sizes.sum()), "row"),
        counted(len(state.encoding.one_hot), "feature"),
        f"{len(state.classes):,} classes",
    ]
    if state.group_ids is not None:
        parts.append(counted(len(state.group_ids), "given group"))
    elif not state.cards:
        parts.append(counted(len(posteriors), "parse"))
    kind = "scorecard" if state.is_scorecard else "compact"
    flags = {kind: bool(state.cards), "interrupted": state.interrupted}
    return ", ".join(parts + [name for name, is_set in flags.items() if is_set])


def fit_lines(state: ModelState) -> Iterator[str]:
    """Yield how the weights were taken, and the held-out score, if there are any."""
    if state.weighing is not None and state.weighing.kind is not None:
        yield f"Weights: taken as {MEANINGS[state.weighing.kind]}"
    if state.holdout is not None:
        yield str(state.holdout)


def count_shares(posterior: Posterior) -> dict[int, float]:
    """Return the posterior probability of each number of pieces."""
    counts, n_draws = np.unique(posterior.n_pieces, return_counts=True)
    return dict(zip(counts.tolist(), (n_draws / n_draws.sum()).tolist(), strict=True))


def diagnostics_of(state: ModelState, *, with_effects: bool = True) -> Diagnostics:
    """Check the posterior of each class and parse, and the effects of any given groups."""
    labels, codes = state.classes.tolist(), state.decided_codes
    posteriors = (
        (labels[code], parse, posterior)
        for code, own in zip(codes, state.posteriors, strict=True)
        for parse, posterior in enumerate(own)
    )
    if not (with_effects and state.group_ids):
        return diagnose(posteriors)
    return diagnose(posteriors, {labels[code]: effect_traces(state, code) for code in codes})


def summarise(
    state: ModelState, compact: ModelState | None, codes: Sequence[int], level: float
) -> str:
    """Return the summary of some of a model's classes, given its compact form if it has one."""
    lines = [f"dpplc model: {headline(state)}", f"Classes: {listed(state.classes)}"]
    lines += fit_lines(state)
    if state.terms is not None:
        lines.append(_shared_terms(state.terms, state))
    if state.assessment is not None and not state.cards:
        ranked = Importances.of(state, state.assessment.importances)
        lines.append(f"Columns that matter most: {listed(list(ranked)[:5])}")
    if compact is not None and not state.is_scorecard:
        lines += _shortfall(compact)
    for code in codes:
        lines += ["", f"Class {quoted(state.classes[code])} against the rest"]
        if state.group_ids is not None:
            lines += population_lines(state, code, level)
        if state.is_scorecard:
            lines += _points(state, code, level)
        if compact is not None:
            lines += _count(compact, code)
        if state.group_ids is None and not state.cards:
            lines += _parses(state, state.scored(code))
        elif len(state.members[0]) > 1:
            lines.append("The full model averages this with a fit to more flexible columns.")
        if compact is not None:
            lines += _pieces(compact, code, level)
    lines += ["", "Convergence", str(diagnostics_of(state))]
    if compact is not None and state.compact is not None:
        lines += ["", "Convergence of the compact model", str(diagnostics_of(compact))]
    return Text("\n".join(lines))


def as_html(state: ModelState, summary: str) -> str:
    """Return the importances as bars, over the summary. All text is escaped."""
    rows = []
    if state.assessment is not None:
        ranked = Importances.of(state, state.assessment.importances)
        largest = max(ranked.values()) or 1
        for name, value in list(ranked.items())[:_MAX_FEATURES]:
            bar = f"background:#0072B2;height:0.8em;width:{12 * value / largest:.2f}em"
            cells = html.escape(printable(name)), f"{value:.3f}", f'<div style="{bar}"></div>'
            rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    table = f"<table><tr><th>column</th><th>importance</th><th></th></tr>{''.join(rows)}</table>"
    # These classes keep a notebook from reading a name such as "$x$" as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>dpplc model: {headline(state)}</b>'
        f"{table if rows else ''}"
        f"<details><summary>Summary</summary><pre>{html.escape(summary)}</pre></details></div>"
    )


def _shared_terms(terms: Terms, state: ModelState) -> str:
    (first, second), is_code = terms.sources[terms.n_curves :].T, state.encoding.is_code
    counts: dict[str, Any] = {
        "curve": terms.n_curves,
        "category table": np.count_nonzero(is_code[first] & (second < 0)),
        "spike table": np.count_nonzero(~is_code[first] & (second < 0)),
        "pair table": np.count_nonzero(second >= 0),
    }
    found = ", ".join(counted(int(count), noun) for noun, count in counts.items() if count)
    whose = "" if state.is_scorecard else " of the full model"
    return f"Shared terms{whose}: {found or 'an intercept only'}"


def _shortfall(compact: ModelState) -> Iterator[str]:
    found = compact.assessment
    if found is None or (full := found.full_log_loss) is None:
        return
    yield (
        f"On training rows the compact model's log loss is {found.log_loss:.3g}, against "
        f"{full:.3g} for the full one."
    )
    if found.log_loss > _WORSE_FACTOR * full:
        yield "It is much worse, so read its pieces as a sketch. explain() and curve() describe the"
        yield "full model."


def _points(state: ModelState, code: int, level: float) -> Iterator[str]:
    """Yield a scorecard's terms, those that matter most first."""
    terms, names = state.terms, [source.name for source in state.encoding.used]
    assert terms is not None
    if state.assessment is not None:
        names = list(Importances.of(state, state.assessment.importances))
    with_terms = {state.encoding.features[source].column for source in terms.sources[:, 0]}
    names = [name for name in names if name in with_terms]
    yield "The score is the sum of each column's points and of the row's piece; Φ(score) is the"
    yield "probability. Between two values of a number, its points follow a straight line."
    yield ""
    width = min(max((len(printable(name)) for name in names[:_MAX_FEATURES]), default=0), 24)
    for name in names[:_MAX_FEATURES]:
        # An unbreakable space holds each value to its points.
        points = (
            p.replace(" ", "\0") for p in _column_points(effect_curve(state, name, code, level))
        )
        first, later = f"  {printable(name):<{width}}  ", " " * (width + 4)
        lines = textwrap.wrap(
            ",  ".join(points),
            _WIDTH,
            initial_indent=first,
            subsequent_indent=later,
            break_on_hyphens=False,
        )
        yield from (line.replace("\0", " ") for line in lines)
    if len(names) > _MAX_FEATURES:
        yield f"  and {counted(len(names) - _MAX_FEATURES, 'column')} that matter less; see curve()"
    if n_pairs := np.count_nonzero(terms.sources[:, 1] >= 0):
        yield f"  and points for {counted(int(n_pairs), 'pair')} of categories; see the SQL export"
    yield ""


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


def _count(compact: ModelState, code: int) -> Iterator[str]:
    posterior = compact.posteriors[compact.scored(code)][0]
    shares = {k: share for k, share in count_shares(posterior).items() if share >= 0.005}
    if 0 < len(shares) <= _MAX_COUNTS:
        counts = ", ".join(f"P({count}) = {share:.2f}" for count, share in shares.items())
    else:
        low, middle, high = np.quantile(posterior.n_pieces, [0.05, 0.5, 0.95], method="nearest")
        counts = f"median {middle}, and {low} to {high} in 90% of draws"
    yield f"Number of pieces: {counts}"
    if compact.group_ids is None:
        regions = counted(len(posterior.group_sizes), "region")
        yield f"That is conditional on one parse, into {regions}, which was chosen from the labels."
    else:
        yield from consensus_lines(compact, code)


def _parses(state: ModelState, k: int) -> Iterator[str]:
    members = state.members[k]
    groups = np.mean([member.gate.n_groups for member in members])
    pieces = np.mean([posterior.n_pieces.mean() for posterior in state.posteriors[k]])
    yield (
        f"The compact model is shown below. The full model's parses average {groups:.1f} groups "
        f"and {pieces:.1f} pieces."
    )
    leftovers = [m.gate.n_leftovers for m in members if isinstance(m.gate, NearestGate)]
    if leftovers:
        yield f"Leftovers, rows that fit no separable group: {np.mean(leftovers):,.0f} a parse."


def _pieces(state: ModelState, code: int, level: float) -> Iterator[str]:
    pieces, spreads = class_pieces(state, code, level), feature_spreads(state, code)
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
        yield from _coefficients(piece, spreads, level)
    if len(pieces) > _MAX_PIECES:
        yield f"\nand {counted(len(pieces) - _MAX_PIECES, 'smaller piece')}; see pieces()"


def _id(group_id: Any) -> Any:
    return group_id if isinstance(group_id, int | float | tuple) else as_text(group_id)


def _coefficients(piece: Piece, spreads: np.ndarray, level: float) -> Iterator[str]:
    """Yield the slopes that move the rows most: those largest for a standard deviation."""
    used = np.flatnonzero((spreads > 0) & piece.coef_interval.any(axis=0))
    ranked = used[np.argsort(-np.abs(piece.coef * spreads)[used], kind="stable")]
    rows = [
        (printable(piece.feature_names[i]), piece.coef[i], *piece.coef_interval[:, i])
        for i in ranked[:_MAX_FEATURES]
    ]
    rows.append(("(intercept)", piece.intercept, *piece.intercept_interval))
    sizes = [f" {size:>8.2f}" for size in (piece.coef * spreads)[ranked[:_MAX_FEATURES]]]
    width = max(len(row[0]) for row in rows)
    heading = f"{'coef':>11} {f'{100 * level:g}% interval':>23}{'   per sd' * bool(sizes)}"
    yield f"    {'':<{width}} {heading}"
    for (name, *values), size in zip(rows, [*sizes, ""], strict=True):
        yield f"    {name:<{width}} " + " ".join(f"{value:>11.4g}" for value in values) + size
    if n_hidden := len(ranked[_MAX_FEATURES:]):
        yield f"    and {counted(n_hidden, 'feature')} of less weight; see pieces()"
