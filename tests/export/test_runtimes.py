"""Each export, run in its real runtime, predicts what the model does."""

import functools
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.predictor.members import Moments
from dpplc.readers.inputs import as_table
from tests.released.cases import CASES, FIXTURES
from tests.support.examples import NAMES, Example, built, example, quick_fit
from tests.support.predictors import random_model, random_tree, random_warp, state_of
from tests.support.runtimes import RUNTIMES
from tests.support.terms import terms_example


@pytest.fixture(params=RUNTIMES)
def check(request, tmp_path):
    to, run = RUNTIMES[request.param]

    def check(case, rows=None):
        path = tmp_path / f"model.{to}"
        case.model.export(path, to=to)
        labels, found = run(path, case.rows if rows is None else rows, case.group_ids)
        expected = case.probabilities()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
        assert labels == [str(label) for label in case.model.classes[found.argmax(axis=1)]]

    return check


@pytest.mark.parametrize("name", NAMES)
def test_fitted_models(name, check):
    check(example(name))


def test_a_fitted_model_with_every_kind_of_term(check):
    check(terms_example())


def test_the_example_with_terms_reaches_every_case():
    case = example("terms")
    state = case.model._state
    terms, is_code = state.terms, state.encoding.is_code
    X = state.scaled(as_table(case.rows)).astype(float)
    kinds = set()
    for t, (first, second) in enumerate(terms.sources):
        keys = terms.keys[terms.starts[t] : terms.starts[t + 1]]
        if t < terms.n_curves:
            assert X[:, first].min() < keys[0] < keys[-1] < X[:, first].max()
        else:
            is_found = np.isin(X[:, first] + (second >= 0) * PAIR_STRIDE * X[:, second], keys)
            assert 0 < is_found.mean() < 1
            kinds.add("pairs" if second >= 0 else "levels" if is_code[first] else "spikes")
    assert kinds == {"spikes", "levels", "pairs"}
    assert terms.n_curves and len(terms.exposed) and state.calibration.term_weight
    assert [f.fill for f in state.encoding.features if f.kind == "code"] == [-2, 4, -2]
    assert (X[:, is_code] == -1).any(axis=0).all() and X[:, is_code].max() == 2999
    parses = [(member.warp.n_columns, member.on_terms) for member in state.members[0]]
    width = X.shape[1] + terms.n_added
    assert parses == [(width, True), (0, True), (width, False)]


@pytest.mark.parametrize("name", ["categories", "multiclass"])
def test_models_of_format_1(name, check, tmp_path):
    case = CASES[name]
    with warnings.catch_warnings(action="ignore", category=dpplc.ConvergenceWarning):
        model = case.fit(shutil.copy(FIXTURES / "format-1" / f"{name}.finished", tmp_path))
    names = [source.name for source in model._state.encoding.sources]
    check(Example(model, pd.DataFrame(case.rows()["X"][:30], columns=names).infer_objects()))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("calibrated", [False, True])
def test_random_trees_with_hard_cuts_and_warps_of_different_widths(n_classes, calibrated, check):
    rng = np.random.default_rng(n_classes)
    rows = pd.DataFrame(rng.standard_t(2, size=(100, 5))).add_prefix("x")
    state = random_model(rng, n_classes=n_classes, calibrated=calibrated)
    check(Example(dpplc.Model(state), rows))


@functools.cache
def on_a_grid(parser):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 6, size=(300, 2)) / 10, columns=["a", "b"])
    model = quick_fit(X, 1 * ((X["a"] > 0.25) ^ (X["b"] > 0.15)), parser=parser)
    grid = pd.DataFrame(np.mgrid[:11, :11].reshape(2, -1).T / 20, columns=["a", "b"])
    return Example(model if parser == "separable" else model.compact(), grid)


@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_rows_on_a_grid_break_ties_as_the_model_does(parser, check):
    check(on_a_grid(parser))


@functools.cache
def many_classes(kind):
    """With eight parses, as by default, there are more warps than SQLite allows arms in a UNION."""
    rng = np.random.default_rng(0)
    if kind == "compact":
        X = pd.DataFrame(rng.normal(size=(320, 1)), columns=["a"])
        return Example(quick_fit(X, np.arange(320) % 64, n_parses=1).compact(), X[:3])
    case = built(["curves"] if kind == "terms" else None, n_classes=64, with_columns=[False])
    state = case.model._state
    n_sources = state.n_features + (state.terms.n_added if kind == "terms" else 0)
    members = tuple(
        tuple(
            replace(
                first,
                gate=random_tree(rng, 1, 1),
                moments=Moments.gaussian(rng.normal(size=(1, 2)), np.eye(2)[None]),
                warp=random_warp(rng, n_sources, 1),
            )
            for _ in range(8 if kind == "parses" else 1)
        )
        for (first,) in state.members
    )
    link = {"terms": state.terms, "calibration": state.calibration}
    return Example(
        dpplc.Model(state_of(state.encoding, state.scaling, members, **link)), case.rows[:3]
    )


@pytest.mark.parametrize("kind", ["parses", "terms", "compact"])
@pytest.mark.parametrize("check", ["sqlite", "duckdb", "postgresql"], indirect=True)
def test_64_classes(kind, check):
    check(many_classes(kind))


def test_a_model_of_noise_and_a_constant(check):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"constant": np.ones(50)})
    check(Example(quick_fit(X, rng.integers(2, size=50)), X[:1]))


def test_a_model_of_text_alone(check):
    X = pd.DataFrame({"word": ["a", "b", None, "", "NA"] * 20})
    check(
        Example(
            quick_fit(X, [0, 1, 1, 0, 1] * 20), pd.DataFrame({"word": ["b", None, "z", "", "NA"]})
        )
    )


def test_dates_with_fractions_of_a_second_and_zones(check):
    rng = np.random.default_rng(0)
    offsets = pd.to_timedelta(rng.integers(0, 10**7, size=100), unit="us")
    X = pd.DataFrame({"at": pd.Timestamp("2024-02-29 23:59:55", tz="America/St_Johns") + offsets})
    check(Example(quick_fit(X, 1 * (offsets.seconds + rng.normal(0, 3, 100) > 5)), X))


def test_given_groups_with_warped_columns(check):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(400, 2)), ["a", "b", "c", "d"] * 100
    rows = pd.DataFrame(np.exp(1.5 * X), columns=["u", "v"])
    model = quick_fit(rows, 1 * (X.sum(axis=1) + rng.normal(size=400) > 0), group_ids=ids)
    assert len(model.posteriors) == 2
    check(Example(model, rows[:40], ["a", "d", "new", None] * 10))


@pytest.mark.parametrize("is_compact", [False, True])
def test_missing_words_markers_strays_and_neither_of_two_levels(is_compact, check, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"n": rng.choice([-999, 1, 2, 5], 200), "two": rng.choice(["a", "b"], 200)})
    rows["phone"] = rng.choice(["yes", "YES", "none", "no"], 200, p=[0.45, 0.05, 0.3, 0.2])
    y = (rows["n"] < 0) * 1 + (rows["two"] == "a") + (rows["phone"] == "none") > 1
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    model = quick_fit(dpplc.read_table(path, missing="-999"), y * 1)
    later = rows[:60].copy()
    later.loc[:5, ["two", "phone"]] = [["c", "N/A"], [None, "?"], ["NA", None]] * 2
    check(Example(model.compact() if is_compact else model, later))
