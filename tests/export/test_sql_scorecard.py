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
from dpplc.export.sql import scorecard
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.model.ensemble import Member
from dpplc.partition.warp import Warp
from dpplc.readers.inputs import as_table
from dpplc.sampling.moments import Moments
from tests.support.ensembles import _one_draw, random_tree
from tests.support.examples import Example, built, quick_fit
from tests.support.runtimes import RUNTIMES

EXACT = r"(-?[\d.]+e[-+]?\d+)"


@functools.cache
def exported(model):
    return render(model, "sql")


def is_spelled_out(model):
    return b"RECURSIVE" not in render(model, "sql")


def stage(model, rows, name):
    """The rows of one stage, found as the manual says."""
    query = exported(model).decode()
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("dpplc_input", database, index=False)
        return pd.read_sql(query[: query.rindex("\nSELECT")] + f"\nSELECT * FROM {name}", database)


@functools.cache
def random_scorecard(cuts, n_classes=2):
    """Every kind of term and of column. Each threshold is the value of one of the rows."""
    case, rng = built(n_classes=n_classes), np.random.default_rng(0)
    state = case.model._state
    terms = state.ensemble.terms
    taps = np.int32([(term, term % terms.n_classes) for term in range(len(terms.sources))])
    terms = replace(terms, taps=taps)
    extended = terms.extend(state.scaled(as_table(case.rows)))
    n, n_scores = state.n_features, terms.n_classes
    knots = [[-SCALED_LIMIT, SCALED_LIMIT], [-1.0, 1.5], [-2.0, -0.5, 0.25, 3.0]]
    on_one = [*range(n), *(n + n_scores + np.flatnonzero(terms.sources[:, 1] < 0))]

    def member(shift):
        shapes = (np.array(knots[(k + shift) % 3]) for k in range(extended.shape[1]))
        curves = [(x, x if len(x) == 2 else np.sort(rng.normal(size=len(x)))) for x in shapes]
        warp = Warp.of_curves(range(len(curves)), curves)
        warp = replace(warp, offsets=np.float32([heights[0] for _, heights in curves]))
        gate = random_tree(rng, warp.n_columns, len(on_one) + 1)
        kept = np.zeros(gate.directions.shape, bool)
        for cut, column in enumerate(rng.permutation(on_one)):
            kept[cut, {"single": column, "slanted": slice(n), "sum": n}[cuts]] = True
        directions = kept * (np.sign(gate.directions) if cuts == "single" else gate.directions)
        along = warp.transform(extended) @ directions.T
        thresholds = along[rng.integers(14, len(along), size=len(kept)), range(len(kept))]
        gate = replace(gate, directions=directions, thresholds=thresholds, widths=0 * gate.widths)
        means = np.float32(0.2 * rng.normal(size=(gate.n_groups, warp.n_columns + 1)))
        return (Member(gate, Moments.exact(means), _one_draw(means), warp, on_terms=shift < 2),)

    ensemble = replace(state.ensemble, members=tuple(map(member, range(n_scores))), terms=terms)
    return Example(dpplc.Model(replace(state, ensemble=ensemble)), case.rows)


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
    check(with_rows_at_the_edges(random_scorecard(cuts, n_classes)))


def test_a_cut_on_the_sum_of_terms_is_left_to_the_general_query(check):
    case = random_scorecard("sum")
    assert not is_spelled_out(case.model)
    check(case)


def test_a_model_too_long_to_read_is_left_to_the_general_query(monkeypatch):
    monkeypatch.setattr(scorecard, "MAX_VALUES", 50)
    assert not is_spelled_out(random_scorecard("single").model)


def test_a_curve_so_steep_that_rounding_shows_is_spelled_on_the_rounded_number(check):
    case = random_scorecard("single")
    state = case.model._state
    terms, (amount,) = state.ensemble.terms, state.ensemble.terms.sources[0, :1]
    keys = terms.keys.copy()
    keys[:2] = 0.5, 0.50001
    ensemble = replace(state.ensemble, terms=replace(terms, keys=keys))
    model = dpplc.Model(replace(state, ensemble=ensemble))
    scaled = np.linspace(*keys[:2], len(case.rows))
    amounts = state.scaling.center[amount] + state.scaling.scale[amount] * scaled
    assert b'WHEN "amount scaled" < 0.50001' in render(model, "sql")
    check(Example(model, case.rows.assign(amount=amounts)))


def test_the_named_effects_sum_to_the_terms():
    case = random_scorecard("single")
    state, found = case.model._state, stage(case.model, case.rows, "totals")
    effects = found.filter(regex=" effect$")
    assert {"amount effect", "town effect", "size with town effect"} <= set(effects)
    terms = state.ensemble.terms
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
    query, pieces = render(model, "sql").decode(), model.pieces()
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
    query = render(model, "sql").decode()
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
