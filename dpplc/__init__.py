"""Piecewise linear classifiers, learned with a Dirichlet process.

The public interface is what this module exports, ``dpplc.plots`` and ``dpplc.capi``. Every other
module is private, whatever its name. Names load on first use, so a program that only predicts
never imports the sampler.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpplc.errors import ConvergenceWarning, DataWarning, Error

if TYPE_CHECKING:
    from dpplc.estimator import DPPLClassifier as DPPLClassifier
    from dpplc.features.learning import IdentifierWarning
    from dpplc.features.matching import UnseenWarning
    from dpplc.fitting.fit import fit
    from dpplc.model.compact import Piece
    from dpplc.model.curves import EffectCurve
    from dpplc.model.effects import GroupEffects, PopulationEffects
    from dpplc.model.explanation import Explanation
    from dpplc.model.holdout import Holdout
    from dpplc.model.marginal_effects import MarginalEffects
    from dpplc.model.model import Model, load
    from dpplc.readers.files import read_table
    from dpplc.sampling.diagnostics import Diagnostics
    from dpplc.sampling.posterior import Posterior
    from dpplc.sampling.sample import sample_posterior

__version__ = "0.3.0"

# DPPLClassifier is public too. It is not listed, so that `import *` works without scikit-learn.
__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Diagnostics",
    "EffectCurve",
    "Error",
    "Explanation",
    "GroupEffects",
    "Holdout",
    "IdentifierWarning",
    "MarginalEffects",
    "Model",
    "Piece",
    "PopulationEffects",
    "Posterior",
    "UnseenWarning",
    "fit",
    "get_include",
    "load",
    "read_table",
    "sample_posterior",
]

# Each name's module. Besides the public ones, these are the classes that a pickled result holds.
_HOMES = {
    name: module
    for module, names in {
        "estimator": "DPPLClassifier",
        "features.learning": "IdentifierWarning",
        "features.matching": "UnseenWarning",
        "features.notation": "Notation",
        "features.table": "Column Origin Table",
        "fitting.fit": "fit",
        "model.compact": "Piece",
        "model.curves": "EffectCurve",
        "model.effects": "GroupEffects PopulationEffects",
        "model.explanation": "Explanation Importances",
        "model.holdout": "Holdout",
        "model.marginal_effects": "MarginalEffects",
        "model.model": "Model load",
        "readers.files": "DataTable read_table",
        "sampling.diagnostics": "Diagnostics TraceCheck",
        "sampling.posterior": "Posterior",
        "sampling.sample": "sample_posterior",
    }.items()
    for name in names.split()
}
# Pickles now name this module as their classes' home. Those of format 1 name these, which are gone.
_FORMER_MODULES = (
    *("diagnostics", "diagnostics.report", "fitting.entry", "model.pieces", "posterior"),
    *("sampling.entry", "tables", "tables.notation", "tables.reading", "tables.table"),
)
sys.modules.update({f"{__name__}.{former}": sys.modules[__name__] for former in _FORMER_MODULES})


def get_include() -> str:
    """Return the folder of ``dpplc.h``, which an extension that cimports `dpplc.capi` needs.

    Examples
    --------
    ``Extension("mine", ["mine.pyx"], include_dirs=[dpplc.get_include()])``
    """
    from pathlib import Path

    return str(Path(__file__).with_name("include"))


def __getattr__(name: str) -> Any:
    if name in ("capi", "plots"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
