"""Piecewise linear classifiers, learned with a Dirichlet process.

The public interface is what this module exports, ``dpplc.plots`` and ``dpplc.capi``. Every other
module is private, whatever its name. Names load on first use, so a program that only predicts
never imports the sampler.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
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
    from dpplc.model.model import Model
    from dpplc.readers.files import read_table
    from dpplc.sampling.diagnostics import Diagnostics
    from dpplc.sampling.posterior import Posterior
    from dpplc.sampling.sample import sample_posterior
    from dpplc.storage.models import load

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

_HOMES = {
    "DPPLClassifier": "estimator",
    "Diagnostics": "sampling.diagnostics",
    "EffectCurve": "model.curves",
    "PopulationEffects": "model.effects",
    "Explanation": "model.explanation",
    "GroupEffects": "model.effects",
    "Holdout": "model.holdout",
    "IdentifierWarning": "features.learning",
    "Model": "model.model",
    "Piece": "model.compact",
    "Posterior": "sampling.posterior",
    "UnseenWarning": "features.matching",
    "fit": "fitting.fit",
    "load": "storage.models",
    "read_table": "readers.files",
    "sample_posterior": "sampling.sample",
}

# A pickle names the module of each class or function. These have moved since release 0.1.0:
# by former module, each name and its home today.
_MOVED: dict[str, dict[str, str]] = {
    "diagnostics": {},
    "diagnostics.report": dict.fromkeys(["Diagnostics", "TraceCheck"], "sampling.diagnostics"),
    "fitting.entry": {"fit": "fitting.fit"},
    "model.pieces": {"Piece": "model.compact"},
    "posterior": {"Posterior": "sampling.posterior"},
    "sampling.entry": {"sample_posterior": "sampling.sample"},
    "tables": {},
    "tables.notation": {"Notation": "features.notation"},
    "tables.reading": dict.fromkeys(["DataTable", "read_table"], "readers.files"),
    "tables.table": dict.fromkeys(["Column", "Origin", "Table"], "features.table"),
}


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
    value = globals()[name] = _from_home(__name__, _HOMES, name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _from_home(module: str, homes: dict[str, str], name: str) -> Any:
    if name not in homes:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{homes[name]}"), name)


def _stand_in_for_former_modules() -> None:
    for former, homes in _MOVED.items():
        module = sys.modules[f"{__name__}.{former}"] = ModuleType(f"{__name__}.{former}")
        vars(module)["__getattr__"] = partial(_from_home, module.__name__, homes)


_stand_in_for_former_modules()
