"""Small models of every kind, each with new rows to predict."""

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

import dpplc
from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.features.learning import LevelRule, learn_encoding
from dpplc.features.scaling import learn_scaling
from dpplc.predictor.link import Calibration
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.readers.inputs import as_table
from tests.support.predictors import random_tree, state_of

# Text that would end a string or a comment, or start one, in C or in SQL.
AWKWARD = ['it\'s "so"', "*/ /* \\", "a\nb -- ; ??/", "žluť %s $x {0}"]
KINDS = ("curves", "spikes", "levels", "pairs")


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


def log_loss(model, X, y, group_ids=None):
    with warnings.catch_warnings(action="ignore", category=dpplc.DataWarning):
        probabilities = model.predict_proba(X, group_ids)
    return -np.log(probabilities[np.arange(len(y)), model.classes.searchsorted(y)]).mean()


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


def _mixed(**options):
    rng = np.random.default_rng(2)
    model = quick_fit(*_mixed_rows(rng, 400), max_groups=4, **options)
    rows, _ = _mixed_rows(rng, 60)
    rows.loc[0, AWKWARD[1]], rows.loc[1, "size"], rows.loc[2, "size"] = "unseen", "huge", None
    return Example(model, rows)


def _grouped(ids, unseen, n_classes, **options):
    rng = np.random.default_rng(3)
    X, codes = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]), np.arange(300) % 4
    signal = np.where(codes < 2, X["a"], X["b"]) + 0.3 * rng.normal(size=300)
    y = np.digitize(signal, [0, 0.7][: n_classes - 1])
    model = quick_fit(X, y, group_ids=[ids[code] for code in codes], n_chains=2, **options)
    return Example(model, X[:30], [*ids, unseen, None] * 5)


def _grouped_mixed():
    case = _mixed(group_ids=list("abcd") * 100, n_chains=2)
    return Example(case.model, case.rows, list("abcde") * 12)


def _blurred(**options):
    """Three ordered classes, from columns that need ranks or rounding. The first is monotone."""
    rng = np.random.default_rng(4)
    u, item = rng.normal(size=(2, 900)), rng.integers(40, size=900)
    frame = pd.DataFrame({"p": 10 ** (-20 * ndtr(u[0])), "price": item + 100.99})
    frame["far"] = np.where(rng.random(900) < 0.5, 0, 1e9 + u[1].round(1))
    signal = u[0] + u[1] * (frame["far"] > 0) + item % 2 + 0.3 * rng.normal(size=900)
    y = np.digitize(signal, [0, 1])
    model = quick_fit(frame, y, max_groups=4, monotone={"p": 1}, positive_class=0, **options)
    rows = frame[:50].copy()
    rows.loc[:9, "price"] = rows["price"][:10].astype(np.float32)
    rows.loc[10], rows.loc[11], rows.loc[12] = np.nan, 1e300, -1e300
    return Example(model, rows)


def _dated():
    """Timestamps whose hour, weekday and season all matter, and rows on whole hours and far off."""
    rng = np.random.default_rng(5)
    at = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(1100 * 24, size=900), "h")
    signal = (at.dayofweek >= 5) + 1.0 * (at.hour < 6) + np.cos(at.dayofyear / 58) - 0.5
    frame = pd.DataFrame({"at": at.as_unit("us"), "v": rng.normal(size=900)})
    model = quick_fit(frame, 1 * (signal + 0.5 * rng.normal(size=900) > 0), max_groups=4)
    rows = frame[:40].copy()
    rows.loc[:3, "at"] = pd.to_datetime(
        [None, "1931-03-02 05:00", "1969-12-31 23:00", "2199-01-01 06:00"]
    )
    return Example(model, rows)


def _holidays():
    """Whole numbers that matter in pairs. Some rows have a value that training lacked, or none."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(1, [13, 8, 4], (3000, 3)), columns=["month", "day", "zone"])
    margins = rng.normal(size=(13, 8))[X.month, X.day] + rng.normal(size=(8, 4))[X.day, X.zone]
    X["zone"] = "z" + X["zone"].astype(str)
    rows = X[:12].astype({"month": float, "day": float})
    rows.loc[:3, "month"], rows.loc[4, "day"], rows.loc[5, "zone"] = (
        [np.nan, 14, 2.5, -1],
        None,
        "z",
    )
    model = quick_fit(X, 1 * (margins + rng.normal(size=3000) > 0))
    assert np.count_nonzero(model._state.terms.sources[:, 1] >= 0) == 3
    return Example(model, rows)


def _by_level():
    """Each shop has its own slope. One row's shop is new, and one has none."""
    rng = np.random.default_rng(6)
    shop, X = rng.integers(24, size=1200), rng.normal(size=(1200, 2))
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(shop=[f"s{k}" for k in shop])
    model = quick_fit(
        frame, 1 * (rng.normal(size=24)[shop] * X[:, 0] + 0.3 * rng.normal(size=1200) > 0)
    )
    assert max(len(posterior.group_sizes) for posterior in model.posteriors) > 24
    rows = frame[:40].copy()
    rows.loc[:1, "shop"] = "new", None
    return Example(model, rows)


def _shop_rows(rng, n_towns):
    """Amounts that repeat, a category of many levels, and categories with and without gaps."""
    n = 2 * n_towns
    # UTF-16 would put the last two marks the other way round.
    marks = ["", "Z", "'", "é", "\uff5e", "\U0001f600"]
    frame = pd.DataFrame(
        {
            "amount": rng.choice(rng.lognormal(3, 1, 40).round(2), n),
            "town": np.array([f"{marks[k % 6]}town {k}" for k in range(n_towns)] * 2, object),
            "time": 1.7e9 + rng.integers(300, size=n) / 7,
            AWKWARD[1]: np.array([*AWKWARD, ""], object)[rng.integers(5, size=n)],
            "size": rng.choice(["small", "medium", "large"], n).astype(object),
        }
    )
    for name in ("amount", AWKWARD[1]):
        frame.loc[rng.random(n) < 0.1, name] = None
    return frame


def _random_terms(rng, X, names, n_scores, kinds):
    """Terms with keys from these scaled rows, less every third key of a lookup."""
    reads = {
        "curves": [("amount",), ("time",), ("amount is missing",)],
        "spikes": [("amount",), ("time",)],
        "levels": [("town",), (AWKWARD[1],), ("size",)],
        "pairs": [("town", AWKWARD[1]), (AWKWARD[1], "size"), ("size", "town")],
    }
    sources, keys = [], []
    for kind in kinds:
        for read in reads[kind]:
            places = [names.index(name) for name in read]
            found = np.unique(X[:, places] @ [1, PAIR_STRIDE][: len(read)])
            if kind == "curves":
                found = np.unique(np.quantile(found, np.linspace(0.1, 0.9, 2 + 3 * len(sources))))
            elif len(found) > 6:
                found = np.delete(found, np.s_[::3])
            sources.append([*places, -1][:2])
            keys.append(found)
    starts = np.cumsum([0, *map(len, keys)], dtype=np.int64)
    values = 0.3 * rng.standard_normal((starts[-1], n_scores), np.float32)
    return Terms(
        n_curves=len(reads["curves"]) * ("curves" in kinds),
        sources=np.array(sources, np.int32).reshape(-1, 2),
        starts=starts,
        keys=np.concatenate([[], *keys]),
        values=values,
        intercepts=0.3 * rng.standard_normal(n_scores, np.float32),
        exposed=np.array(
            [(t, k) for t in range(0, len(keys), 2) for k in range(t % n_scores, n_scores, 3)],
            np.int32,
        ).reshape(-1, 2),
        means=np.zeros((len(keys), n_scores), np.float32),
        gain_variances=np.full(n_scores, 0.01, np.float32),
        variances=np.ones_like(values),
        unseen_variances=np.ones((len(keys), n_scores), np.float32),
    )


def _random_member(rng, sources, on_terms):
    """A tree on a bent line in each source, with triangular factors and some cuts on one column."""
    m, n_groups = len(sources), 4 if len(sources) else 1
    knots = [np.linspace(-2, 5, rng.integers(2, 5)) for _ in sources]
    warp = Warp.of_curves(sources, [(k, rng.normal(size=len(k))) for k in knots])
    gate = random_tree(rng, m, n_groups)
    gate.directions[::2] *= np.arange(m) == rng.integers(max(m, 1))
    means = 0.3 * rng.standard_normal((n_groups, m + 1), np.float32)
    factors = np.triu(0.2 * rng.standard_normal((n_groups, m + 1, m + 1), np.float32))
    return Member(warp, gate, Moments(means, factors), on_terms)


def built(kinds=KINDS, *, n_classes=2, n_towns=40, with_columns=(True, False, True)):
    """A random model with these kinds of terms, or with codes alone if ``kinds`` is None.

    Each class has a parse for each of ``with_columns``: on the whole extended row, or on nothing.
    The third leaves out the sum of the terms.
    """
    rng = np.random.default_rng(n_classes)
    frame, n_scores = _shop_rows(rng, n_towns), 1 if n_classes == 2 else n_classes
    encoding = learn_encoding(as_table(frame), rule=LevelRule(min_count=1, has_terms=True))
    features = encoding.transform(as_table(frame))
    scaling = learn_scaling(features, is_code=encoding.is_code)
    X, terms = scaling.transform(features), None
    if kinds is not None:
        terms = _random_terms(rng, X, [f.name for f in encoding.features], n_scores, kinds)
    sources = range(X.shape[1] + (terms.n_added if terms else 0))
    members = tuple(
        tuple(
            _random_member(rng, sources if has else (), on_terms=number < 2)
            for number, has in enumerate(with_columns)
        )
        for _ in range(n_scores)
    )
    calibration = Calibration(0.8, rng.normal(size=n_scores), term_weight=0.6)
    state = state_of(encoding, scaling, members, calibration=calibration, terms=terms)
    rows = frame.sample(70, random_state=0).reset_index(drop=True)
    for row, name in enumerate(("town", AWKWARD[1], "size")):
        rows.loc[[row, 6], name], rows.loc[[3 + row, 7], name] = "unseen", None
    rows.loc[8:9, "town"] = min(frame["town"]), max(frame["town"])
    rows.loc[10:12, "amount"], rows.loc[13, "time"] = [-1e300, 1e300, np.nan], 0
    # The first of these round to a spike's float32, and the last do not.
    rows.loc[14:29, "amount"] *= 1 + np.logspace(-10, -5, 16)
    return Example(dpplc.Model(state), rows)


def _compact(name):
    whole = example(name)
    return Example(whole.model.compact(), whole.rows, whole.group_ids)


_MAKERS = {
    "numeric": _numeric,
    "mixed": _mixed,
    "separable": lambda: _numeric(parser="separable"),
    "separable-mixed": lambda: _mixed(parser="separable"),
    "groups-mixed": _grouped_mixed,
    "scorecard": lambda: _mixed(parser="scorecard"),
    "named-groups": lambda: _grouped(AWKWARD, "elsewhere", n_classes=3),
    "numbered-groups": lambda: _grouped([-3, 0, 7, 10**12], 8, n_classes=2),
    "random-effects": lambda: _grouped(
        list("abcd"), "e", n_classes=2, shared="b", random_intercept=True, random_slopes=True
    ),
    "weighted-groups": lambda: _grouped(list("abcd"), "e", n_classes=2, class_weight={1: 5}),
    "ranks": _blurred,
    "dates": _dated,
    "holidays": _holidays,
    "levels": _by_level,
    "scorecard-of-ranks": lambda: _blurred(parser="scorecard"),
    "compact-of-ranks": lambda: _compact("ranks"),
    "terms": lambda: built(n_towns=3000),
    "terms-of-many-classes": lambda: built(n_classes=5),
    "terms-alone": lambda: built(n_classes=3, with_columns=[False]),
    "curves": lambda: built(["curves"]),
    "lookups": lambda: built(["spikes", "pairs"], n_classes=3),
    "intercepts": lambda: built([]),
    "codes": lambda: built(None, n_classes=3),
    "compact-numeric": lambda: _compact("numeric"),
    "compact-mixed": lambda: _compact("mixed"),
    "compact-groups": lambda: _compact("named-groups"),
}
NAMES = tuple(_MAKERS)


@functools.cache
def example(name: str) -> Example:
    return _MAKERS[name]()
