"""Small fitted models of every kind, each with new rows to predict."""

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

import dpplc

# Text that would end a string or a comment, or start one, in C or in SQL.
AWKWARD = ['it\'s "so"', "*/ /* \\", "a\nb -- ; ??/", "žluť %s $x {0}"]


@dataclass(frozen=True)
class Example:
    model: "dpplc.Model"
    rows: pd.DataFrame
    group_ids: list | None = None

    def probabilities(self, model=None):
        with warnings.catch_warnings(action="ignore", category=dpplc.DataWarning):
            return (model or self.model).predict_proba(self.rows, group_ids=self.group_ids)


def quick_fit(X, y, **options):
    defaults = {"n_parses": 2, "n_draws": 12, "n_warmup": 12, "n_jobs": 1, "random_state": 0}
    with warnings.catch_warnings(action="ignore", category=dpplc.ConvergenceWarning):
        return dpplc.fit(X, y, **defaults | options)


def _numeric_rows(rng, n):
    values = rng.normal(size=(n, 3))
    frame = pd.DataFrame(values * [1, 1e-6, 30] + [0, 0, 1.7e9], columns=["a", "b", "time"])
    return frame, (values[:, 0] * values[:, 1] + 0.1 * values[:, 2] > 0).astype(int)


def _numeric(**options):
    rng = np.random.default_rng(1)
    model = quick_fit(*_numeric_rows(rng, 400), **options)
    rows, _ = _numeric_rows(rng, 60)
    rows.loc[0, "a"], rows.loc[1, "b"], rows.loc[2, "time"] = np.nan, 1e-3, -1e300
    return Example(model, rows)


def _mixed_rows(rng, n):
    x, colour = rng.normal(size=n), rng.integers(4, size=n)
    seconds = rng.integers(-4e8, 2e9, size=n)
    frame = pd.DataFrame(
        {
            AWKWARD[0]: x,
            AWKWARD[1]: np.array(AWKWARD, object)[colour],
            AWKWARD[2]: pd.to_datetime(seconds, unit="s"),
            "flag": rng.random(n) < 0.5,
            "size": rng.choice(["small", "large"], n).astype(object),
        }
    )
    for name in AWKWARD[:3]:
        frame.loc[rng.random(n) < 0.1, name] = None
    signal = np.where(colour < 2, x, -x) + seconds / 2e9 + 0.5 * frame["flag"]
    return frame, np.array(AWKWARD)[np.digitize(signal, [0.2, 1.1])]


def _mixed():
    rng = np.random.default_rng(2)
    model = quick_fit(*_mixed_rows(rng, 400), max_groups=4)
    rows, _ = _mixed_rows(rng, 60)
    rows.loc[0, AWKWARD[1]], rows.loc[1, "size"], rows.loc[2, "size"] = "unseen", "huge", None
    return Example(model, rows)


def _grouped(ids, unseen, n_classes):
    rng = np.random.default_rng(3)
    X, codes = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]), np.arange(300) % 4
    signal = np.where(codes < 2, X["a"], X["b"]) + 0.3 * rng.normal(size=300)
    y = np.digitize(signal, [0, 0.7][: n_classes - 1])
    model = quick_fit(X, y, group_ids=[ids[code] for code in codes], n_chains=2)
    return Example(model, X[:30], [*ids, unseen, None] * 5)


def _compact(name):
    whole = example(name)
    return Example(whole.model.compact(), whole.rows, whole.group_ids)


_MAKERS = {
    "numeric": _numeric,
    "mixed": _mixed,
    "separable": lambda: _numeric(parser="separable"),
    "named-groups": lambda: _grouped(AWKWARD, "elsewhere", n_classes=3),
    "numbered-groups": lambda: _grouped([-3, 0, 7, 10**12], 8, n_classes=2),
    "compact-numeric": lambda: _compact("numeric"),
    "compact-mixed": lambda: _compact("mixed"),
    "compact-groups": lambda: _compact("named-groups"),
}
NAMES = tuple(_MAKERS)


@functools.cache
def example(name: str) -> Example:
    return _MAKERS[name]()
