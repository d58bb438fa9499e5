"""A model as plain text, and as HTML for notebooks."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dpplc.features.table import counted, listed, quoted
from dpplc.features.weights import MEANINGS
from dpplc.model.card_text import ShownPieces, points_lines
from dpplc.model.effects import consensus_lines, effect_traces, has_converged, population_lines
from dpplc.model.explanation import Importances
from dpplc.model.state import ModelState
from dpplc.model.tabular import Text, printable
from dpplc.model.verdict import IN_DOUBT, effects_verdict, pieces_verdict
from dpplc.predictor.gates import NearestGate
from dpplc.predictor.terms import Terms
from dpplc.sampling.diagnostics import Diagnostics, diagnose, is_plainly_settled
from dpplc.sampling.posterior import Posterior

_MAX_FEATURES = 15
_MAX_RANKED = 8
_MAX_COUNTS = 8
_BRIEF_COLUMNS = 3  # of a scorecard
_BRIEF_LINES = 48  # for all the classes together
_BAR_LENGTH = 24
_WORSE_FACTOR = 1.3  # in log loss, by which the compact model is much worse than the full one
_FOR_ONE_CLASS = "For one in full, give its label (--label)."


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
    """Yield the held-out score, and how the weights were taken, if there are any."""
    if state.holdout is not None:
        yield str(state.holdout)
    if state.weighing is not None and state.weighing.kind is not None:
        yield f"Weights: taken as {MEANINGS[state.weighing.kind]}"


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
    """Return the summary of one class in full, or of several in brief.

    ``compact`` is the model's compact form, which a fit that was cut short may lack.
    """
    lines = [f"dpplc model: {headline(state)}", *fit_lines(state)]
    if state.holdout is None:
        lines.append("This model has no held-out score. Judge it on other rows: dpplc evaluate.")
    lines += [f"Classes: {listed(state.classes)}", *_columns(state)]
    is_brief, shown = len(codes) > 1, list[ShownPieces]()
    if compact is not None:
        lines += ["", *_introduction(state, compact)]
        room = _BRIEF_LINES
        for code in codes:
            pieces = ShownPieces.of(compact, code, level, brief=is_brief)
            own = list((_in_brief if is_brief else _in_full)(state, compact, pieces))
            if (room := room - len(own) - 2) < 0 and shown:
                break
            lines += ["", f"Class {quoted(state.classes[code])} against the rest", *own]
            shown.append(pieces)
    if is_brief and shown:
        some = f"the first {len(shown)} of " if len(shown) < len(codes) else ""
        lines += ["", f"That is {some}{len(codes):,} classes in brief. {_FOR_ONE_CLASS}"]
    if verdict := _convergence(state, compact, shown, is_brief):
        lines += ["", verdict]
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


def _columns(state: ModelState) -> Iterator[str]:
    if state.assessment is not None and state.encoding.used:
        ranked = Importances.of(state, state.assessment.importances)
        shown = [(printable(name), size) for name, size in list(ranked.items())[:_MAX_RANKED]]
        width, largest = max(len(name) for name, _ in shown), shown[0][1] or 1
        yield from ("", "Columns that matter most, by how far they move a row's score on average:")
        for name, size in shown:
            bar = "#" * round(_BAR_LENGTH * size / largest)
            yield f"  {name:<{width}}  {size:.3f}  {bar}".rstrip()
        if n_hidden := len(ranked) - len(shown):
            yield f"  and {n_hidden:,} more; see importances()"
    if state.terms is not None:
        yield _shared_terms(state.terms, state)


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


def _introduction(state: ModelState, compact: ModelState) -> Iterator[str]:
    """Yield whose pieces follow, and how that model compares with the full one."""
    if state.is_scorecard:
        yield "The score is the sum of each column's points and of the row's piece; Φ(score) is the"
        yield "probability. Between two values of a number, its points follow a straight line."
        return
    if state.cards:
        yield "This is a compact model: a simpler form of a full one, made to be read."
    else:
        yield "The pieces below belong to the compact model, which is simpler and made to be read."
        yield "Predictions come from the full model."
    found = compact.assessment
    if found is not None and (full := found.full_log_loss) is not None:
        yield (
            f"On training rows the compact model's log loss is {found.log_loss:.3g}, against "
            f"{full:.3g} for the full one."
        )
        if found.log_loss > _WORSE_FACTOR * full:
            yield "That is much worse, so its pieces are only a sketch. See explain() and curve()."
    if state.group_ids is not None and len(state.members[0]) > 1:
        yield "The full model also averages in a fit to more flexible columns."
    gates = [member.gate for _, member in state.each_member]
    if leftovers := [gate.n_leftovers for gate in gates if isinstance(gate, NearestGate)]:
        yield f"Leftovers, rows that fit no separable group: {np.mean(leftovers):,.0f} a parse."
    yield "A slope 'per sd' is what one standard deviation of its feature adds to a row's score."


def _in_full(state: ModelState, compact: ModelState, shown: ShownPieces) -> Iterator[str]:
    if state.group_ids is not None:
        yield from population_lines(state, shown.code, shown.level)
    if state.is_scorecard:
        yield from (*points_lines(state, shown.code, shown.level, _MAX_FEATURES), "")
    yield from _count(compact, shown.code)
    yield from shown.full_lines()


def _in_brief(state: ModelState, compact: ModelState, shown: ShownPieces) -> Iterator[str]:
    if state.group_ids is not None:
        yield from filter(None, population_lines(state, shown.code, shown.level))
        yield f"Its groups fall into {counted(len(shown.pieces), 'piece')}."
        return
    if state.is_scorecard:
        yield from points_lines(state, shown.code, shown.level, _BRIEF_COLUMNS)
    yield from shown.brief_lines()


def _count(compact: ModelState, code: int) -> Iterator[str]:
    posterior = compact.posteriors[compact.scored(code)][0]
    if not compact.cards[0].is_sampled:
        regions = counted(len(posterior.group_sizes), "region")
        yield f"Number of pieces: {posterior.n_pieces[0, 0]}, in {regions} chosen from the labels"
        return
    shares = {k: share for k, share in count_shares(posterior).items() if share >= 0.005}
    if 0 < len(shares) <= _MAX_COUNTS:
        counts = ", ".join(f"P({count}) = {share:.2f}" for count, share in shares.items())
    else:
        low, middle, high = np.quantile(posterior.n_pieces, [0.05, 0.5, 0.95], method="nearest")
        counts = f"median {middle}, and {low} to {high} in 90% of draws"
    yield f"Number of pieces: {counts}"
    if compact.group_ids is not None:
        yield from consensus_lines(compact, code)
    elif (n_regions := len(posterior.group_sizes)) > 1:
        yield f"That takes as given one parse into {n_regions} regions, chosen from the labels."


def _convergence(
    state: ModelState, compact: ModelState | None, shown: Sequence[ShownPieces], is_brief: bool
) -> str | None:
    is_settled = all(map(is_plainly_settled, state.posteriors))
    if not is_settled and diagnostics_of(state, with_effects=False).predictions_in_doubt:
        return IN_DOUBT
    if compact is None:
        return None
    if state.group_ids is None:
        return pieces_verdict(compact, shown, brief=is_brief)
    codes = [own.code for own in shown]
    # A table of effects that have not converged has already said so.
    is_said = not all(has_converged(state, code) for code in codes)
    return None if is_said else effects_verdict(state, codes)
