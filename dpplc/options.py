"""The options of a fit, each declared once with its default, its check and its help."""

# ruff: noqa: RUF009  (_option returns a dataclass field)

import math
import numbers
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from dpplc.errors import Error

Auto: TypeAlias = Literal["auto"]
PathLike: TypeAlias = str | os.PathLike[str]
RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Check: TypeAlias = Callable[[str, Any], Any]

PARSERS = ("tree", "separable")
SAMPLERS = ("auto", "paper", "collapsed")
MAX_COUNT = 2**31 - 1
# The sampler holds margins in float32, which a wider prior would overflow.
SIGMA_RANGE = (1e-6, 1e6)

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
    """Return a path, which need not exist."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise _refusal(name, "a path", value)
    return Path(text)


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


def _auto_or(check: Check) -> Check:
    def checked(name: str, value: Any) -> Any:
        if isinstance(value, str) and value == "auto":
            return "auto"
        return check(f'{name}, if not "auto",', value)

    return checked


def _none_or(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _option(default: Any, check: Check, kind: type, summary: str, *, draws: bool = True) -> Any:
    """Declare an option.

    ``kind`` reads a value other than "auto" from text, and ``draws`` says whether the option
    changes what is drawn, as opposed to only how the work is done.
    """
    metadata = {"check": check, "kind": kind, "help": summary, "draws": draws}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """Checked options. Each default is also a class attribute, for use in signatures."""

    parser: str = _option(
        "tree",
        partial(check_choice, choices=PARSERS),
        str,
        "how rows are split into groups when none are given: tree or separable",
    )
    n_parses: int = _option(8, check_count, int, "number of randomised parses to average")
    max_groups: int | Auto = _option(
        "auto", _auto_or(check_count), int, "most groups that a parse may have"
    )
    sampler: str = _option(
        "auto",
        partial(check_choice, choices=SAMPLERS),
        str,
        "the moves of a sweep: auto, paper or collapsed",
    )
    sigma: float | Auto = _option(
        "auto",
        _auto_or(check_sigma),
        float,
        "prior standard deviation of the weights on scaled features; auto learns it",
    )
    concentration: float | Auto = _option(
        "auto",
        _auto_or(check_positive),
        float,
        "concentration of the Dirichlet process, larger for more pieces; auto learns it",
    )
    n_draws: int | Auto = _option("auto", _auto_or(check_count), int, "draws that each chain keeps")
    n_warmup: int | Auto = _option(
        "auto",
        _auto_or(partial(check_count, least=0)),
        int,
        "sweeps that each chain discards first",
    )
    n_chains: int | Auto = _option("auto", _auto_or(check_count), int, "chains for each parse")
    n_jobs: int | None = _option(
        None, check_n_jobs, int, "number of threads; by default, every core", draws=False
    )
    random_state: RandomState = _option(
        None, check_random_state, int, "seed, for a repeatable fit", draws=False
    )
    progress: bool = _option(
        False, check_flag, bool, "show a progress bar on a terminal or in a notebook", draws=False
    )
    checkpoint: Path | None = _option(
        None,
        _none_or(check_path),
        str,
        "file that keeps the fit as it goes; the same call resumes from it",
        draws=False,
    )
    memory_limit: int | None = _option(
        None,
        _none_or(check_size),
        str,
        "keep the rows on disk and the process under this size, such as 2GB",
    )
    scratch_dir: Path | None = _option(
        None,
        _none_or(check_path),
        str,
        "where rows are kept under a memory limit; by default, the temporary folder",
        draws=False,
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            checked = option.metadata["check"](option.name, getattr(self, option.name))
            object.__setattr__(self, option.name, checked)

    def affecting_draws(self) -> dict[str, Any]:
        """Return the options that, with the data and the seed, decide what is drawn."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["draws"]}
