"""What is particular to SQL, on each database."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.export import render, sql
from dpplc.export.sql import syntax, typed
from tests.support import postgresql
from tests.support.examples import AWKWARD, built, example, quick_fit


def sqlite():
    return closing(sqlite3.connect(":memory:"))


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def run(request):
    """A function that runs a statement, and returns the names of its columns and its rows."""

    def run(statement):
        if request.param == "postgresql":
            rows = database.run(statement)
            return [column["name"] for column in database.columns or ()], rows
        result = database.execute(statement)
        return [column[0] for column in result.description or ()], result.fetchall()

    run.database = request.param
    connect = {"sqlite": sqlite, "postgresql": postgresql.connect}.get(request.param)
    with (connect or pytest.importorskip("duckdb").connect)() as database:
        yield run


def test_sql_dates_match_numpy(run):
    moments = np.random.default_rng(0).integers(-(10**10), 10**10, 200).astype("M8[s]")
    cases = {str(moment): moment for moment in moments} | {
        "1900-03-01": "1900-03-01",
        "2000-02-29 07:08": "2000-02-29T07:08",
        "2024-01-01T00:00:00.25Z": "2024-01-01T00:00:00.25",
        "2024-01-01 00:00:00+02": "2023-12-31T22",
        "2024-01-01 00:00:00.5-03:30": "2024-01-01T03:30:00.5",
        "": "NaT",
    }
    rows = ", ".join(f"('{text}')" for text in cases)
    query = f"WITH t(x) AS (VALUES {rows}) SELECT {typed.days('x')} FROM t"
    expected = (np.array([*cases.values()], "M8[us]") - np.datetime64(0, "us")).astype("m8[us]")
    found = np.array(run(query)[1], float).ravel()
    np.testing.assert_allclose(found, expected / np.timedelta64(1, "D"), rtol=0, atol=1e-9)


def test_sql_reads_a_view_with_a_group_column_and_names_its_results(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=90), "kind": pd.Categorical([1, 2, 3] * 30)})
    X["site"] = pd.to_datetime(["2020-01-01", "2021-01-01"] * 45)
    y = np.where((X["x"] + X["kind"].astype(int) > 2) ^ (X.index % 2 == 1), *AWKWARD[:2])
    model = quick_fit(X, y, group_column="site")
    gap = "''" if run.database == "sqlite" else "CAST('nan' AS DOUBLE PRECISION)"
    # Also the name of a stage of the query.
    run("CREATE TABLE features (key TEXT, x FLOAT8, kind FLOAT8, site TIMESTAMP)")
    run(f"INSERT INTO features VALUES ('k', {gap}, 3, '2021-01-01 00:00:00')")
    run("CREATE VIEW dpplc_input AS SELECT * FROM features")
    names, (row,) = run(render(model._state, "sql").decode())
    probabilities = [f"p_{label}" for label in model.classes]
    assert names == ["dpplc_row", "key", "x", "kind", "site", "prediction", *probabilities]
    expected = model.predict_proba(X[5:6].assign(x=np.nan))
    np.testing.assert_allclose([row[-2:]], expected, atol=1e-5)


def test_sql_reads_exact_numbers_to_the_last_bit(run):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300)).tolist()
    numbers += [0.0, -3.0, 0.1, 2.0**53, 5e-324]
    table = syntax.values("t", ["x"], ([syntax.exact(x)] for x in numbers))
    assert [x for (x,) in run(f"WITH {table} SELECT x FROM t")[1]] == numbers


@pytest.mark.parametrize("is_compact", [False, True])
def test_sql_takes_other_types_and_extreme_values_without_an_error(is_compact, run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"tiny": 1e-12 * rng.normal(size=99), "whole": rng.integers(9, size=99)})
    X["flag"] = rng.random(99) < 0.5
    model = quick_fit(X, 1e12 * X["tiny"] + X["whole"] / 4 - X["flag"] + rng.normal(size=99) > 0)
    model = model.compact() if is_compact else model
    run("CREATE TABLE dpplc_input (tiny FLOAT8, whole INTEGER, flag TEXT)")
    run("INSERT INTO dpplc_input VALUES (1e308, 3, 'true'), (-1e308, 0, '1'), (1e-300, 7, 'FALSE')")
    rows = pd.DataFrame({"tiny": [1e308, -1e308, 1e-300], "whole": [3, 0, 7]})
    expected = model.predict_proba(rows.assign(flag=[True, True, False]))
    found = [row[-2:] for row in run(render(model._state, "sql").decode())[1]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_sqlite_does_no_more_for_each_row_when_there_are_more_levels():
    def instructions(case, copies):
        hundreds = []
        with sqlite() as database:
            pd.concat([case.rows[:20]] * copies).to_sql("dpplc_input", database, index=False)
            database.set_progress_handler(lambda: hundreds.append(None), 100)
            database.execute(render(case.model._state, "sql").decode()).fetchall()
        return len(hundreds)

    few, many = (instructions(c, 2) - instructions(c, 1) for c in (built(), built(n_towns=800)))
    assert many < 1.5 * few


def test_levels_and_terms_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(sql, "MAX_NUMBERS", 3000)
    render(built().model._state, "sql")
    for case in (built(None, n_towns=3000), built(n_towns=1000)):
        with pytest.raises(dpplc.Error, match="too large for SQL"):
            render(case.model._state, "sql")


def test_sqlite_does_not_read_an_absent_column_as_text():
    with sqlite() as database:
        database.execute("CREATE TABLE dpplc_input (a, b)")
        with pytest.raises(sqlite3.OperationalError, match=r"no such column: i\.time"):
            database.execute(render(example("numeric").model._state, "sql").decode())
