"""Piecewise linear classifiers, learned with a Dirichlet process.

The public interface is what this module exports, ``dpplc.plots`` and ``dpplc.capi``. Every other
module is private, whatever its name. Names load on first use, so a program that only predicts
never imports the sampler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpplc.errors import ConvergenceWarning, DataWarning, Error

if TYPE_CHECKING:
    from dpplc.diagnostics.report import Diagnostics
    from dpplc.estimator import DPPLClassifier as DPPLClassifier
    from dpplc.fitting.entry import fit
    from dpplc.headers import get_include
    from dpplc.model.model import Model
    from dpplc.model.pieces import Piece
    from dpplc.posterior import Posterior
    from dpplc.sampling.entry import sample_posterior
    from dpplc.storage.models import load
    from dpplc.tables.reading import read_table

__version__ = "0.1.0"

# DPPLClassifier is public too. It is not listed, so that `import *` works without scikit-learn.
__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Diagnostics",
    "Error",
    "Model",
    "Piece",
    "Posterior",
    "fit",
    "get_include",
    "load",
    "read_table",
    "sample_posterior",
]

_HOMES = {
    "DPPLClassifier": "estimator",
    "Diagnostics": "diagnostics.report",
    "Model": "model.model",
    "Piece": "model.pieces",
    "Posterior": "posterior",
    "fit": "fitting.entry",
    "get_include": "headers",
    "load": "storage.models",
    "read_table": "tables.reading",
    "sample_posterior": "sampling.entry",
}


def __getattr__(name: str) -> Any:
    if name in ("capi", "plots"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
