"""The package's one exception, its warnings, and the import of optional packages."""

import importlib
import sys
import traceback
import warnings
from types import ModuleType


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


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({cause}). "
            f'Install the "{extra}" extra, dpplc[{extra}].'
        ) from cause
