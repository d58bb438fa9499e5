"""The calls that made the stored checkpoints. A case must never change once it has a fixture."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import dpplc

FIXTURES = Path(__file__).with_name("fixtures")
DRAWS = ("assignments", "concentration", "base_mean", "base_scale", "log_likelihood")
N_PREDICTED = 16
_SHORT = {"n_parses": 2, "max_groups": 6, "n_warmup": 6, "n_draws": 12, "n_jobs": 1}


def uniform(n_rows, n_columns):
    """Values in [-1, 1) from a hash, since NumPy's generators may change between versions."""
    stream = hashlib.shake_128(b"dpplc").digest(2 * n_rows * n_columns)
    return np.frombuffer(stream, "<i2").reshape(n_rows, n_columns) / 32768


def wedge(n_rows=400, n_columns=3):
    values = uniform(n_rows, n_columns + 1)
    X, noise = values[:, 1:], values[:, 0]
    return {"X": X, "y": (X[:, 1] + 2 * np.abs(X[:, 0]) - 1 + noise / 4 > 0).astype(int)}


def three_classes():
    rows = wedge()
    return rows | {"y": np.where(rows["X"][:, 2] > 0.4, "c", np.array(["a", "b"])[rows["y"]])}


def grouped(n_rows=400, n_columns=3, n_groups=6):
    rows = wedge(n_rows, n_columns)
    sites = np.arange(n_rows) % (n_groups // 2) * 2 + (rows["X"][:, 0] > 0)
    return rows | {"group_ids": np.array([f"site {site}" for site in sites])}


def skewed():
    rows = grouped()
    column = rows["X"][:, 1]
    column += 1
    for _ in range(4):
        column *= column
    return rows


def categories():
    """A number with gaps, and categories of 70 and of 3 levels with gaps."""
    rows = wedge(840)
    cells = rows["X"].astype(object)
    towns = np.arange(len(cells)) % 70
    cells[:, 2] = [f"town {chr(97 + town // 26)}{chr(97 + town % 26)}" for town in towns]
    colours = np.array(["red", "green", "blue"], object)[np.arange(len(cells)) % 3]
    cells = np.column_stack([cells, colours])
    cells[::13, 1], cells[::11, 2], cells[::9, 3] = None, None, None
    return {"X": cells, "y": (rows["y"] ^ (colours == "red")) | (towns < 7)}


def grouped_categories():
    """Given groups, with a skewed number, and categories of 2, of 3 and of 40 levels."""
    rows, each = skewed(), np.arange(400)
    kinds = np.array(["red", "green", "blue", None], object)[each % 7 % 4]
    sizes = np.where(each % 5 < 2, "small", "large").astype(object)
    towns = np.array([f"town {'ab'[k % 2]}{k}" for k in np.maximum(each % 80, 40) % 40], object)
    towns[::3], towns[1::9] = "town c", "town d"
    cells = np.column_stack([rows["X"].astype(object), kinds, sizes, towns])
    return rows | {"X": cells, "y": rows["y"] | (kinds == "red")}


def without_groups():
    return {
        name: cells[:150] for name, cells in grouped_categories().items() if name != "group_ids"
    }


def ripples(n_rows=5000):
    """Rows for so many groups that format 1 learned the base measure's mean."""
    x, z = uniform(n_rows, 2).T
    return {"X": np.column_stack([x, z]), "y": (np.sin(9 * x * z + 5 * z) > 0).astype(int)}


def with_terms(n_rows=3000):
    """Rows that call for each kind of shared term: a curve, spikes, levels and a pair."""
    noise, x, z, *others = uniform(n_rows, 6).T
    price, shop, day = (
        ((u + 1) / 2 * n).astype(int) for u, n in zip(others, (40, 4, 4), strict=True)
    )
    margin = 2 * np.abs(x) + 1.5 * (price % 7 == 0) + 1.5 * ((shop + day) % 2) + shop / 3 + x * z
    names = np.array(["north", "east", "south", "west"], object)
    X = {"x": x, "z": z, "price": price, "shop": names[shop], "day": names[day]}
    X["shop"][::50] = None
    return {"X": X, "y": (margin + 1.5 * noise > 2.4).astype(int)}


def with_terms_as_cells():
    rows = with_terms()
    return rows | {"X": np.column_stack([cells.astype(object) for cells in rows["X"].values()])}


def weighted(rows):
    """Rows with uneven weights, of which some are whole and some are not."""
    return lambda: rows() | {"sample_weight": np.resize([1, 3, 0.5, 2, 0.25], len(rows()["y"]))}


@dataclass(frozen=True)
class Case:
    """A fit, and the posterior, chain and sweep at which its half-way checkpoint was stopped."""

    rows: Callable[[], dict]
    options: dict = field(default_factory=dict)
    posterior: int = 1
    chain: int = 0
    sweep: int = 11

    def fit(self, checkpoint, random_state=0):
        options = _SHORT | self.options
        options |= {"random_state": random_state, "checkpoint": checkpoint}
        if "class_weight" in options:
            return dpplc.DPPLClassifier(**options).fit(**self.rows()).model_
        return dpplc.fit(**self.rows(), **options)

    def predict(self, model):
        rows = {name: cells[:N_PREDICTED] for name, cells in self.rows().items()}
        return model.predict_proba(rows["X"], rows.get("group_ids"))


_GIVEN = {"posterior": 0, "chain": 1}
_LIMIT = {"memory_limit": "120MB", "n_chains": 2, "sampler": "paper"}
CASES = {
    "tree": Case(wedge),
    "tree-warming-up": Case(wedge, sweep=3),
    "tree-defaults": Case(
        wedge, dict.fromkeys(["max_groups", "n_warmup", "n_draws"], "auto"), sweep=20
    ),
    "learned-mean": Case(ripples, {"n_parses": 1, "max_groups": 55}, posterior=0),
    "compact": Case(wedge, posterior=2),
    "separable": Case(lambda: wedge(150), {"parser": "separable"}),
    "separable-categories": Case(without_groups, {"parser": "separable"}),
    "multiclass": Case(three_classes, posterior=4),
    "categories": Case(categories, {"max_groups": 3}),
    "terms": Case(with_terms_as_cells),
    "scorecard": Case(with_terms_as_cells, {"parser": "scorecard", "n_chains": 1}, posterior=0),
    "weights": Case(weighted(wedge)),
    "class-weights": Case(weighted(three_classes), {"class_weight": "balanced"}),
    "monotone": Case(three_classes, {"monotone": {2: 1}}),
    "groups": Case(grouped, {"n_chains": 2}, **_GIVEN),
    "groups-categories": Case(grouped_categories, {"n_chains": 2}, chain=1),
    "groups-weights": Case(weighted(grouped), {"n_chains": 2}, **_GIVEN),
    "groups-random": Case(
        grouped,
        {"n_chains": 2, "shared": 2, "random_intercept": True, "random_slopes": True},
        **_GIVEN,
    ),
    "groups-skewed": Case(skewed, {"n_chains": 2}, chain=1),
    "groups-paper": Case(grouped, {"n_chains": 2, "sampler": "paper", "n_draws": 100}, **_GIVEN),
    "groups-collapsed": Case(
        grouped, {"n_chains": 2, "sampler": "collapsed", "n_draws": 100}, **_GIVEN
    ),
    # The data's digest depends on the blocks. At 120 MB one holds 7,812 rows of 30 features, so
    # the first of these is refused if blocks shrink, and the second if they grow.
    "limit": Case(lambda: wedge(2 * 7812, 30), {"memory_limit": "120MB"}),
    "limit-groups": Case(lambda: grouped(7813, 30, 130), _LIMIT, **_GIVEN),
    # One row more than a block holds in memory.
    "two-blocks": Case(lambda: wedge(279_621, 30), {"n_parses": 1, "max_groups": 2}, posterior=0),
}


def posteriors(model):
    """Those of a model, and then those of its compact model if that has its own."""
    return model.posteriors + (
        [] if model.group_ids or model.compact() is model else model.compact().posteriors
    )


def digest(posterior):
    """A hash of every draw."""
    arrays = [getattr(posterior, name) for name in (*DRAWS, "piece_weights", "group_sizes")]
    values = [np.asarray(array, "<f8").tobytes() for array in arrays if array is not None]
    return hashlib.sha256(b"".join(values)).hexdigest()
