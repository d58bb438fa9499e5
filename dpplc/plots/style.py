"""What all the pictures share: axes, colours, and text that stays text."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

from dpplc.errors import Error, import_extra
from dpplc.model.model import Model
from dpplc.model.state import ModelState
from dpplc.model.tabular import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
CLASS_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
PIECE_COLOURS = ("#222222", "#D55E00", "#009E73", "#CC79A7", "#5E3C99", "#8C6D31")
GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_CHARACTERS = 36


def pyplot() -> ModuleType:
    return import_extra("matplotlib.pyplot", "plot", "Plotting")


def axes(ax: "Axes | None") -> "Axes":
    """Return the given axes, or new ones."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def state_of(model: Any) -> ModelState:
    """Return a model's state, or refuse what is not a model."""
    if not isinstance(model, Model):
        raise Error(
            f"Plots need a dpplc.Model (an estimator's model_); found {type(model).__name__}."
        )
    return model._state


def short(value: Any) -> str:
    """Spell a user's value briefly enough for a tick. Long names often differ only at the end."""
    text, half = printable(value), _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"


def titled(ax: "Axes", title: str, xlabel: str, ylabel: str) -> "Axes":
    ax.set_title(title, loc="left", fontsize="medium", **PLAIN)
    ax.set_xlabel(xlabel, **PLAIN)
    ax.set_ylabel(ylabel, **PLAIN)
    return ax


def for_class(state: ModelState, code: int) -> str:
    """Return the words that name a class in a title, if there is more than one to choose."""
    return f", class {short(state.classes[code])}" if len(state.classes) > 2 else ""


def legend(ax: "Axes", entries: list[tuple[Any, str]], **options: Any) -> None:
    """Add a legend. Its texts are set afterwards, since matplotlib hides those led by "_"."""
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["-"] * len(entries), fontsize="small", framealpha=0.9, **options)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set(text=words, **PLAIN)
