"""A summary's one line on convergence, which judges the numbers that the summary shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpplc.array_types import Doubles
from dpplc.learning.cards import identified
from dpplc.model.card_text import ShownPieces
from dpplc.model.effects import effect_traces
from dpplc.model.state import ModelState
from dpplc.sampling.consensus import piece_draws
from dpplc.sampling.diagnostics import CONVERGED_ESS, are_quotable, worst_figures

IN_DOUBT = "Not converged: even the predictions are in doubt. Raise n_draws; see diagnostics()."
# The draws that are advised have some to spare, since a short chain tells its own pace poorly.
_SPARE, _LEAST_FACTOR, _ROUND_DRAWS = 1.5, 2, 1000


def pieces_verdict(compact: ModelState, shown: Sequence[ShownPieces], *, brief: bool) -> str:
    """Judge the slopes that are shown and, unless ``brief``, the intercepts and K as well."""
    if not compact.cards[0].is_sampled:
        return "Converged: these slopes are the likeliest ones, and come from no chain."
    traces = [trace for own in shown for trace in _piece_traces(compact, own, brief)]
    return _verdict("these numbers", traces, is_thinned=False)


def effects_verdict(state: ModelState, codes: Sequence[int]) -> str:
    """Judge the mean effects of given groups, and say if their spreads need more draws."""
    named = [pair for code in codes for pair in effect_traces(state, code).items()]
    effects = [trace for name, trace in named if name.startswith("effect")]
    others = [trace for name, trace in named if not name.startswith("effect")]
    others += [state.posteriors[state.scored(code)][0].n_pieces.astype(float) for code in codes]
    if _are_quotable(effects) and not _are_quotable(others):
        return "Converged in the mean effects. To quote spreads or pieces too, raise n_draws."
    return _verdict("the mean effects", effects, is_thinned=True)


def _piece_traces(compact: ModelState, shown: ShownPieces, brief: bool) -> Iterator[Doubles]:
    k = compact.scored(shown.code)
    (posterior,), card = compact.posteriors[k], compact.cards[k]
    draws = piece_draws(posterior, card.pieces)
    draws = identified(draws, compact.encoding, card.columns, card.rules, card.pieces)
    # The draws are in the order of their chains. Only millions of them are ever thinned.
    n_chains = len(posterior.n_pieces)
    draws = card.columns.unscaled(draws[: len(draws) // n_chains * n_chains])
    draws = draws.reshape(n_chains, -1, *draws.shape[1:])
    for piece, features in enumerate(shown.slopes):
        is_shown = np.append(np.isin(card.columns.places, features), not brief)
        yield from np.moveaxis(draws[:, :, piece, is_shown], 2, 0)
    if not brief:
        yield posterior.n_pieces.astype(np.float64)


def _are_quotable(traces: Sequence[Doubles]) -> bool:
    return all(are_quotable(trace[:, :, None]) for trace in traces)


def _verdict(subject: str, traces: Sequence[Doubles], *, is_thinned: bool) -> str:
    if not traces:
        return "Convergence: no number above comes from a chain."
    worst, least = worst_figures(traces)
    if np.isnan(least):
        return f"Not converged in {subject}: the chains are too short to judge. Raise n_draws."
    figures = f"worst R-hat {worst:.3f}, fewest effective draws {int(least):,}"
    if _are_quotable(traces):
        return f"Converged in {subject}: {figures}."
    advice = "Raise n_draws"
    if not is_thinned:  # or else the draws that were kept do not tell how long the chains ran
        wanted = traces[0].shape[1] * max(_SPARE * CONVERGED_ESS / least, _LEAST_FACTOR)
        advice = f"Try n_draws={_ROUND_DRAWS * int(np.ceil(wanted / _ROUND_DRAWS))}"
    return f"Not converged in {subject}: {figures}. {advice}."
