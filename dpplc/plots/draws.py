"""The draws themselves: which groups share a piece, how many pieces there are, and traces."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dpplc.model.model import Model
from dpplc.model.summary import count_shares
from dpplc.options import check_choice
from dpplc.plots import style
from dpplc.sampling.consensus import consensus, evenly
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.posterior import traces as named_traces

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS = 300
_MAX_TICKS = 40


def coclustering(
    model: Model | Posterior, *, label: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the probability that two groups share a piece, with groups ordered by consensus piece.

    The groups are the given ones, or else the leaves of the compact model's parse. Of more than
    300, an even sample is shown. Of more than 40, an even sample is named.
    """
    (posterior,), which = _posteriors(model, label, compact=True)
    ids = model.group_ids if isinstance(model, Model) else None
    if isinstance(model, Model) and ids:
        state = model.compact()._state
        order = np.argsort(state.cards[state.scored(state.class_code(label))].pieces, kind="stable")
    else:
        order = np.argsort(consensus(posterior), kind="stable")
    shown = order[evenly(len(order), min(len(order), _MAX_GROUPS))]
    draws = posterior.assignments[:, :, shown].reshape(-1, len(shown))
    shared = sum(draw[:, None] == draw for draw in draws) / len(draws)
    ax = style.axes(ax)
    image = ax.imshow(shared, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    ticks = range(0, len(shown), -(-len(shown) // _MAX_TICKS))
    names = [style.short(ids[j] if ids else j) for j in shown[ticks]]
    font = {"fontsize": "xx-small" if len(names) > 15 else "small", **style.PLAIN}
    ax.set_xticks(ticks, names, rotation=90, **font)
    ax.set_yticks(ticks, names, **font)
    noun = "leaf of the compact parse" if isinstance(model, Model) and not ids else "group"
    some = f" ({len(shown)} of {len(order):,})" if len(shown) < len(order) else ""
    return style.titled(ax, f"Probability of sharing a piece{which}", noun + some, "")


def n_pieces(model: Model | Posterior, *, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the posterior distribution of K, the number of pieces, in the compact model's parse."""
    (posterior,), which = _posteriors(model, label, compact=True)
    shares = count_shares(posterior)
    ax = style.axes(ax)
    ax.bar(list(shares), list(shares.values()), color=style.CLASS_COLOURS[0])
    ax.set_xlim(max(min(shares) - 2, 0) + 0.4, max(shares) + 1.6)
    ax.locator_params(axis="x", integer=True)
    return style.titled(ax, f"Number of pieces{which}", "K", "posterior probability")


def traces(
    model: Model | Posterior,
    *,
    quantity: str | None = None,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a quantity along each chain. Chains of different parses need not agree.

    ``quantity`` is "log_likelihood", "n_pieces", "weight_norm" or "concentration". The default
    is the first, or the second if the sampler does not compute that.
    """
    posteriors, which = _posteriors(model, label, compact=False)
    named = [named_traces(posterior) for posterior in posteriors]
    default = "log_likelihood" if "log_likelihood" in named[0] else "n_pieces"
    quantity = check_choice("quantity", default if quantity is None else quantity, tuple(named[0]))
    ax = style.axes(ax)
    for parse in named:
        ax.plot(parse[quantity].T, linewidth=0.8, alpha=0.8)
    ax.locator_params(axis="both" if quantity == "n_pieces" else "x", integer=True)
    lines = "parse" if len(named) > 1 else "chain"
    return style.titled(ax, f"Trace of each {lines}{which}", "draw", quantity)


def _posteriors(
    model: Model | Posterior, label: Any, *, compact: bool
) -> tuple[list[Posterior], str]:
    """Return the posteriors to show, and the words that name their class in a title."""
    if isinstance(model, Posterior):
        return [model], ""
    state = style.state_of(model)
    code = state.class_code(label)
    posteriors = (model.compact()._state if compact else state).posteriors[state.scored(code)]
    return list(posteriors), style.for_class(state, code)
