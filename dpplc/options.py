"""The options of a fit, each declared once with its default, its check and its help."""

# ruff: noqa: RUF009  (option returns a dataclass field)

import datetime
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from dpplc.errors import Error

Auto: TypeAlias = Literal["auto"]
PathLike: TypeAlias = str | os.PathLike[str]
RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None
ColumnKey: TypeAlias = str | int
ColumnKeys: TypeAlias = ColumnKey | Iterable[ColumnKey]
Check: TypeAlias = Callable[[str, Any], Any]

PARSERS = ("tree", "scorecard", "separable")
WEIGHT_KINDS = ("auto", "counts", "relative")
SAMPLERS = ("auto", "paper", "collapsed")
MAX_COUNT = 2**31 - 1
# The sampler holds margins in float32, which a wider prior would overflow.
SIGMA_RANGE = (1e-6, 1e6)
# Weighted terms are summed in float32, which this must not overflow.
LARGEST_WEIGHT = 1e9

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def _refusal(name: str, wanted: str, value: Any) -> Error:
    return Error(f"{name} must be {wanted}; found {value!r}.")


def _is_number(value: Any, kind: type = numbers.Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return one of ``choices``."""
    if not (isinstance(value, str) and value in choices):
        raise _refusal(name, "one of " + ", ".join(map(repr, choices)), value)
    return str(value)


def check_count(name: str, value: Any, least: int = 1, most: int = MAX_COUNT) -> int:
    """Return a whole number from ``least`` to ``most``."""
    if not (_is_number(value, numbers.Integral) and least <= value <= most):
        raise _refusal(name, f"a whole number from {least} to {most:,}", value)
    return int(value)


def check_positive(name: str, value: Any) -> float:
    """Return a finite number above zero."""
    if not (_is_number(value) and 0 < value <= np.finfo(float).max.item()):
        raise _refusal(name, "a finite number above 0", value)
    return float(value)


def check_probability(name: str, value: Any) -> float:
    """Return a number from 0 to 1."""
    if not (_is_number(value) and 0 <= value <= 1):
        raise _refusal(name, "a probability, from 0 to 1", value)
    return float(value)


def check_sigma(name: str, value: Any) -> float:
    """Return a standard deviation for the base measure."""
    least, most = SIGMA_RANGE
    if not (_is_number(value) and least <= value <= most):
        raise _refusal(name, f"a number from {least:g} to {most:g}", value)
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    """Return True or False."""
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return bool(value)


def check_n_jobs(name: str, value: Any) -> int | None:
    """Return a number of threads, None for every core, or -k for all cores but k - 1."""
    if value is None:
        return None
    if not _is_number(value, numbers.Integral) or value == 0:
        raise _refusal(name, "a number of threads, or None or -1 for every core", value)
    return int(value)


def check_random_state(name: str, value: Any) -> RandomState:
    """Return a seed, a NumPy generator or None."""
    if value is None or isinstance(value, np.random.Generator | np.random.RandomState):
        return value
    if not _is_number(value, numbers.Integral) or value < 0:
        raise _refusal(name, "a whole number of at least 0, a NumPy generator or None", value)
    return int(value)


def check_path(name: str, value: Any) -> Path:
    """Return a path, which need not exist, with ``~`` expanded."""
    text = os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise _refusal(name, "a file name or a path", value)
    # Unlike Path.expanduser, this leaves alone a name such as "~draft" that is nobody's home.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def check_size(name: str, value: Any) -> int:
    """Return the bytes in a number, or in a text such as "500MB" or "2 GiB"."""
    size = value
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
        digits, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = float(digits) * (1024 if binary else 1000) ** power
    if not (_is_number(size) and 1 <= size < math.inf):
        raise _refusal(name, 'a number of bytes, or a size such as "500MB" or "2GiB"', value)
    return int(size)


def check_columns(name: str, value: Any) -> tuple[ColumnKey, ...]:
    """Return names or positions of columns, given one or several."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    keys = tuple(value) if is_several else (value,)
    if not all(isinstance(key, str) or _is_number(key, numbers.Integral) for key in keys):
        raise _refusal(name, "a list of columns' names or positions", value)
    keys = tuple(str(key) if isinstance(key, str) else int(key) for key in keys)
    return tuple(sorted(keys, key=str)) if isinstance(value, set | frozenset) else keys


def _flag_or_columns(name: str, value: Any, none: Any = False) -> bool | tuple[ColumnKey, ...]:
    if isinstance(value, bool | np.bool_):
        return bool(value) or none
    return check_columns(f"{name}, if not True or False,", value) or none


def _directions(name: str, value: Any) -> tuple[tuple[ColumnKey, int], ...]:
    """Return (column, direction) pairs in a fixed order, less any whose direction is 0."""
    wanted = 'a dict from columns to 1 or -1, such as {"income": -1}'
    pairs = tuple(value.items()) if isinstance(value, Mapping) else () if value is None else value
    if not isinstance(pairs, tuple | list):
        raise _refusal(name, wanted, value)
    for pair in pairs:
        key, sign = pair if isinstance(pair, tuple) and len(pair) == 2 else (None, None)
        is_key = isinstance(key, str) or _is_number(key, numbers.Integral)
        if not (is_key and _is_number(sign) and sign in (-1, 0, 1)):
            raise _refusal(name, wanted, value)
    checked = ((*check_columns(name, key), int(sign)) for key, sign in pairs if sign)
    return tuple(sorted(checked, key=str))  # type: ignore[arg-type]


def _label(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | numbers.Real | datetime.date):
        raise _refusal(name, "one of the labels", value)
    return value


def _class_weights(name: str, value: Any) -> str | tuple[tuple[Any, float], ...]:
    """Return "balanced", or (label, weight) pairs."""
    if isinstance(value, str) and value == "balanced":
        return value
    if not isinstance(value, Mapping):
        raise _refusal(name, 'a dict, "balanced" or None', value)
    for label, weight in value.items():
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) <= LARGEST_WEIGHT):
            raise Error(
                f"{name} gives {label!r} a weight of {weight!r}. It must be a number from 0 to "
                f"{LARGEST_WEIGHT:g}."
            )
    return tuple((label, float(weight)) for label, weight in value.items())


def _auto_or(check: Check) -> Check:
    def checked(name: str, value: Any) -> Any:
        if isinstance(value, str) and value == "auto":
            return "auto"
        return check(f'{name}, if not "auto",', value)

    return checked


def _none_or(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def option(default: Any, check: Check, shape: str, summary: str, *, draws: bool = True) -> Any:
    """Declare an option as a dataclass field.

    ``shape`` is what the command line shows for its value: N is a whole number, X is any number,
    COLUMN may be repeated, COLUMN? may also stand for all, and "" makes a switch. ``draws`` says
    whether it changes what is drawn, or only how.
    """
    metadata = {"check": check, "shape": shape, "help": summary, "draws": draws}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """Checked options. Each default is also a class attribute, for use in signatures."""

    parser: str = option(
        "tree",
        partial(check_choice, choices=PARSERS),
        "NAME",
        "how rows are split into groups when none are given: tree, scorecard or separable",
    )
    n_parses: int | Auto = option(
        "auto", _auto_or(check_count), "N", "number of randomised parses to average"
    )
    max_groups: int | Auto = option(
        "auto", _auto_or(check_count), "N", "most groups that a parse may have"
    )
    monotone: tuple[tuple[ColumnKey, int], ...] = option(
        None,
        _directions,
        "COLUMN=SIGN",
        "the positive class's probability may only rise (1) or only fall (-1) with this column",
    )
    positive_class: Any = option(
        None,
        _none_or(_label),
        "LABEL",
        "the class that monotone columns, thresholds and scorecards speak of; by default, the last",
    )
    weight_kind: str = option(
        "auto",
        partial(check_choice, choices=WEIGHT_KINDS),
        "NAME",
        "what the weights are: counts of rows, or relative; auto tells by their values",
    )
    class_weight: Any = option(
        None,
        _none_or(_class_weights),
        "balanced",
        "move the odds so that every class has the same total weight",
        draws=False,
    )
    min_level_count: int = option(
        2, check_count, "N", "rarer levels are pooled, and the model does not name them"
    )
    shared: bool | tuple[ColumnKey, ...] = option(
        (),
        partial(_flag_or_columns, none=()),
        "COLUMN?",
        "with given groups: one coefficient for all in this column or, if none is named, in each",
    )
    random_intercept: bool = option(
        False, check_flag, "", "with given groups: each has its own intercept, about its piece's"
    )
    random_slopes: bool | tuple[ColumnKey, ...] = option(
        False,
        _flag_or_columns,
        "COLUMN?",
        "with given groups: each has its own slope for this column or, if none is named, for all",
    )
    crossed: tuple[ColumnKey, ...] = option(
        (),
        check_columns,
        "COLUMN",
        "with given groups: a further grouping, whose levels have random intercepts",
    )
    linear: bool = option(
        False,
        check_flag,
        "",
        "with given groups: lines only, with no curves or pairs that all share",
    )
    sampler: str = option(
        "auto",
        partial(check_choice, choices=SAMPLERS),
        "NAME",
        "the moves of a sweep: auto, paper or collapsed",
    )
    sigma: float | Auto = option(
        "auto",
        _auto_or(check_sigma),
        "X",
        "prior standard deviation of the weights on scaled features; auto learns it",
    )
    concentration: float | Auto = option(
        "auto",
        _auto_or(check_positive),
        "X",
        "concentration of the Dirichlet process, larger for more pieces; auto learns it",
    )
    n_draws: int | Auto = option("auto", _auto_or(check_count), "N", "draws that each chain keeps")
    n_warmup: int | Auto = option(
        "auto",
        _auto_or(partial(check_count, least=0)),
        "N",
        "sweeps that each chain discards first",
    )
    n_chains: int | Auto = option("auto", _auto_or(check_count), "N", "chains for each parse")
    n_jobs: int | None = option(
        None, check_n_jobs, "N", "number of threads; by default, every core", draws=False
    )
    random_state: RandomState = option(
        None, check_random_state, "N", "seed, for a repeatable fit", draws=False
    )
    progress: bool = option(
        False, check_flag, "", "show a progress bar on a terminal or in a notebook", draws=False
    )
    checkpoint: Path | None = option(
        None,
        _none_or(check_path),
        "FILE",
        "file that keeps the fit as it goes; the same call resumes from it",
        draws=False,
    )
    memory_limit: int | None = option(
        None,
        _none_or(check_size),
        "SIZE",
        "keep the rows on disk and the process under this size, such as 2GB",
    )
    scratch_dir: Path | None = option(
        None,
        _none_or(check_path),
        "FOLDER",
        "where rows are kept under a memory limit; by default, the temporary folder",
        draws=False,
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            checked = each.metadata["check"](each.name, getattr(self, each.name))
            object.__setattr__(self, each.name, checked)

    def check_suits(self, has_groups: bool, sets_hold_out: bool = False) -> None:
        """Refuse the options that need given groups if there are none, and the reverse."""
        if sets_hold_out and (has_groups or self.parser == "separable"):
            raise Error(
                "hold_out_by and hold_out_latest choose the rows that judge a parse, and a fit "
                'with given groups or with parser="separable" holds none out.'
            )
        if has_groups and self.parser == "scorecard":
            raise Error("A scorecard finds its own segments. Leave out the groups, or the parser.")
        if self.monotone and (self.linear if has_groups else self.parser == "separable"):
            raise Error(
                "monotone holds through shared terms, which a fit with linear=True or with "
                'parser="separable" does not have.'
            )
        for name in ("shared", "random_intercept", "random_slopes", "crossed", "linear"):
            if getattr(self, name) and not has_groups:
                raise Error(
                    f"{name} needs given groups. Pass group_ids or group_column (--group), or "
                    "leave it out."
                )

    def affecting_draws(self) -> dict[str, Any]:
        """Return the options that, with the data and the seed, decide what is drawn."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["draws"]}
