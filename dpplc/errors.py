"""The package's one exception, its warnings, and the import of optional packages."""

import functools
import importlib
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Error(ValueError):
    """Bad input: a table, an option or a file. The message names the cause."""


class DataWarning(UserWarning):
    """The data could be used, but not all of it as given."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class MissingExtraError(Error, ImportError):
    """An optional package is not installed."""


def warn(warning: Warning | str) -> None:
    """Warn at the line that called into the package. Text makes a DataWarning."""
    level = 1
    # The outermost call counts, since a context manager or a cached property may lie between.
    for depth, (caller, _) in enumerate(traceback.walk_stack(sys._getframe()), 2):
        if caller.f_globals.get("__name__", "").startswith("dpplc."):
            level = depth
    warnings.warn(DataWarning(warning) if isinstance(warning, str) else warning, stacklevel=level)


def tell(guesses: Iterable[str]) -> tuple[str, ...]:
    """Warn of each guess, and return them."""
    for guess in (told := tuple(guesses)):
        warn(guess)
    return told


def needing_memory(advice: str) -> Callable[[Function], Function]:
    """Make a function raise an Error with this advice in place of a MemoryError."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return function(*arguments, **options)
            except MemoryError as cause:
                raise Error(advice) from cause

        return cast(Function, call)

    return decorate


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({cause}). "
            f'Install the "{extra}" extra, dpplc[{extra}].'
        ) from cause
