"""The SQL that spells a model out: it can be read, and is exact at every cut and spike."""

import functools
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.export import render
from dpplc.learning.cards import card_of
from dpplc.learning.warps import linear_columns
from dpplc.predictor.members import Member, Moments
from dpplc.readers.inputs import as_table
from tests.support.examples import Example, built, quick_fit
from tests.support.predictors import random_tree, state_of
from tests.support.runtimes import RUNTIMES

EXACT = r"(-?[\d.]+e[-+]?\d+)"


@functools.cache
def exported(model):
    return render(model._state, "sql")


def is_spelled_out(model):
    return b"RECURSIVE" not in render(model._state, "sql")


def stage(model, rows, name):
    """The rows of one stage, found as the manual says."""
    query = exported(model).decode()
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("dpplc_input", database, index=False)
        return pd.read_sql(query[: query.rindex("\nSELECT")] + f"\nSELECT * FROM {name}", database)


@functools.cache
def random_scorecard(cuts, n_classes=2, n_towns=40):
    """Every kind of term and of column. Each threshold is the value of one of the rows."""
    case, rng = built(n_classes=n_classes, n_towns=n_towns), np.random.default_rng(0)
    state = case.model._state
    encoding, X = state.encoding, state.scaled(as_table(case.rows))
    # A clump of far values gives the first column sentinels, at which it turns back.
    learned = np.vstack([X[14:], np.tile(np.float32([500, *X[14, 1:]]), (4, 1))])
    places, free = np.arange(len(encoding.one_hot)), np.zeros(X.shape[1], np.int8)
    columns = linear_columns(encoding, state.scaling, learned, places, free, 1.0)
    warp, m = columns.warp, len(columns.places)
    assert len(warp.curve(0)[0]) > 2

    def member():
        gate = random_tree(rng, m, 3 * m + 1)
        directions = gate.directions
        if cuts == "single":
            directions = (
                np.sign(directions) * np.eye(m, dtype=np.float32)[rng.permutation(3 * m) % m]
            )
        along = warp.transform(X) @ directions.T
        thresholds = along[rng.integers(14, len(along), size=3 * m), range(3 * m)]
        gate = replace(gate, directions=directions, thresholds=thresholds, widths=0 * gate.widths)
        return (Member(warp, gate, Moments.exact(0.2 * rng.normal(size=(gate.n_groups, m + 1)))),)

    members, pieces = tuple(member() for _ in state.members), np.arange(3 * m + 1)
    cards = tuple(
        card_of(columns, own, pieces, pieces + 1, own.moments.means[None]) for (own,) in members
    )
    link = {"terms": state.terms, "calibration": state.calibration, "cards": cards}
    return Example(dpplc.Model(state_of(encoding, state.scaling, members, **link)), case.rows)


def with_rows_at_the_edges(case):
    """Adds the doubles at, and on either side of, each number at which the SQL jumps."""
    query, rng, added = exported(case.model).decode(), np.random.default_rng(0), []
    for name in ("amount", "time"):
        found = re.findall(rf'"{name}" (?:>|<=|BETWEEN) {EXACT}(?: AND {EXACT})?', query)
        edges = np.array([float(edge) for pair in found for edge in pair if edge])
        edges = np.append(edges[:8], edges[-16:])  # the first spikes, and the cuts
        values = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
        rows = case.rows.iloc[rng.integers(len(case.rows), size=len(values))]
        added.append(rows.assign(**{name: values}))
    assert min(map(len, added)) > 30
    return Example(case.model, pd.concat([case.rows, *added], ignore_index=True))


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def check(request, tmp_path):
    def check(case):
        (tmp_path / "model.sql").write_bytes(exported(case.model))
        _, found = RUNTIMES[request.param][1](tmp_path / "model.sql", case.rows, None)
        np.testing.assert_allclose(found, case.probabilities(), rtol=0, atol=1e-5)

    return check


@pytest.mark.parametrize(("cuts", "n_classes"), [("single", 2), ("single", 3), ("slanted", 2)])
def test_it_agrees_with_the_model_on_either_side_of_each_jump(cuts, n_classes, check):
    assert is_spelled_out(random_scorecard(cuts, n_classes).model)
    check(with_rows_at_the_edges(random_scorecard(cuts, n_classes)))


def test_a_model_too_long_to_read_is_left_to_the_general_query():
    assert not is_spelled_out(random_scorecard("single", n_towns=3000).model)


def test_a_curve_so_steep_that_rounding_shows_is_spelled_on_the_rounded_number(check):
    case = random_scorecard("single")
    state = case.model._state
    terms, (amount,) = state.terms, state.terms.sources[0, :1]
    keys = terms.keys.copy()
    keys[:2] = 0.5, 0.50001
    model = dpplc.Model(replace(state, terms=replace(terms, keys=keys)))
    scaled = np.linspace(*keys[:2], len(case.rows))
    amounts = state.scaling.center[amount] + state.scaling.scale[amount] * scaled
    assert b'WHEN "amount scaled" < 0.50001' in render(model._state, "sql")
    check(Example(model, case.rows.assign(amount=amounts)))


def test_the_named_effects_sum_to_the_terms():
    case = random_scorecard("single")
    state, found = case.model._state, stage(case.model, case.rows, "totals")
    effects = found.filter(regex=" effect$")
    assert {"amount effect", "town effect", "size with town effect"} <= set(effects)
    terms = state.terms
    sums = terms.extend(state.scaled(as_table(case.rows)))[:, state.n_features]
    np.testing.assert_allclose(effects.sum(axis=1) + terms.intercepts, sums, atol=2e-6)
    np.testing.assert_allclose(found["sum of effects"], sums, atol=2e-6)


@functools.cache
def two_planes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 600), "plan": rng.choice(["a", "b", "c"], 600)})
    X["debt"] = rng.normal(5000, 900, 600)
    signal = np.where(X["plan"] == "a", 1, -1) * (X["debt"] - 5000) / 300 + (X["age"] - 50) / 30
    return quick_fit(X, signal + rng.normal(size=600) > 0).compact(), X


def test_segments_and_slopes_are_the_pieces_in_the_users_units():
    model, X = two_planes()
    query, pieces = render(model._state, "sql").decode(), model.pieces()
    assert len(pieces) > 1
    assert len(query) < 7000
    counts = stage(model, X, "segments")["segment"].value_counts().sort_index()
    assert counts.tolist() == [piece.n_rows for piece in pieces]
    slopes = [float(x.replace(" ", "")) for x in re.findall(r'(. \S+) \* "debt input"', query)]
    expected = [piece.coef[piece.feature_names.index("debt")] for piece in pieces]
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)


def test_sentinels_leave_cuts_and_slopes_in_the_users_units(check):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(50, 10, size=(600, 2)), columns=["a", "b"])
    y = np.where(X["a"] > 50, 1, -1) * (X["b"] - 50) / 4 + rng.normal(size=600) > 0
    X = X.mask(rng.random(X.shape) < 0.03, 999_999)
    model = quick_fit(X, y).compact()
    query = render(model._state, "sql").decode()
    assert re.search(rf'"a" > {EXACT}.* THEN [12]', query)
    slopes = [float(x.replace(" ", "")) for x in re.findall(r'(. \S+) \* "b input"', query)]
    np.testing.assert_allclose(slopes, [piece.coef[1] for piece in model.pieces()], rtol=1e-6)
    between = pd.DataFrame(np.logspace(1, 7, 80).reshape(-1, 2), columns=["a", "b"])
    check(Example(model, pd.concat([X[:60], between])))


def test_names_stay_apart_when_they_are_long_or_those_of_the_querys_own_columns(check):
    rng = np.random.default_rng(0)
    names = ["score", "score input", "ž" * 30 + "a", "ž" * 30 + "b", " ", "id"]
    X = pd.DataFrame(rng.normal(size=(60, len(names))), columns=names)
    model = quick_fit(X, X.sum(axis=1) + rng.normal(size=60) > 0).compact()
    assert is_spelled_out(model)
    check(Example(model, X))
