"""Piecewise linear classifiers, learned with a Dirichlet process.

The public interface is what this module exports, ``dpplc.plots`` and ``dpplc.capi``. Every other
module is private, whatever its name.
"""

from typing import TYPE_CHECKING, Any

from dpplc.diagnostics.report import Diagnostics
from dpplc.errors import ConvergenceWarning, DataWarning, Error
from dpplc.fitting.entry import fit
from dpplc.headers import get_include
from dpplc.model.model import Model
from dpplc.model.pieces import Piece
from dpplc.posterior import Posterior
from dpplc.sampling.entry import sample_posterior
from dpplc.storage.models import load
from dpplc.tables.reading import read_table

if TYPE_CHECKING:
    from dpplc.estimator import DPPLClassifier as DPPLClassifier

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


def __getattr__(name: str) -> Any:
    """Load on first use what needs an extra, or what most programs never touch."""
    if name == "DPPLClassifier":
        from dpplc.estimator import DPPLClassifier

        return DPPLClassifier
    if name in ("capi", "plots"):
        from importlib import import_module

        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
