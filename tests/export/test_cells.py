"""An export reads a cell as the model does, or gives no probability."""

import datetime
import functools
import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc import capi
from dpplc.export import render
from tests.support import postgresql
from tests.support.examples import quick_fit
from tests.support.runtimes import RUNTIMES

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.UnseenWarning")

DATABASES = ["sqlite", "duckdb", "postgresql"]
# For each column, the texts of training and some later ones.
TEXTS = {
    "plan": (
        ["Gold", "Silver plus", "Köln", "N/A", None],
        [" gOLD ", "silver  PLUS", "KÖLN", "n/a ", " null", "#REF!", "Gold plus", "Silver", "  "],
    ),
    "gene": (["AA", "Aa", "aa", "Bb"], ["Aa", "aa", "aA", " aa", "BB"]),
    "size": (["0", "7", "20", "2.5"], ["007", "7.00", " 20.0", "2.50", "00", "false", "70", "2"]),
    "zip": (["01067", "00501", "7"], ["1067", "1067.0", " 00501", "00007", "001067", "501"]),
    "part": (["1.1", "1.10", "1.2"], ["1.10", " 1.1", "1.20", "1.100"]),
}


@functools.cache
def of_texts(kind):
    """Every level has an effect of its own."""
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(len(known), size=900) for name, (known, _) in TEXTS.items()}
    X = pd.DataFrame(
        {n: pd.Categorical(np.array(TEXTS[n][0], object)[c]) for n, c in codes.items()}
    )
    y = sum(c - c.mean() for c in codes.values()) + rng.normal(0, 0.5, 900) > 0
    if kind == "groups":
        return quick_fit(X, y * 1, group_ids=np.where(y ^ (rng.random(900) < 0.3), 7, 20))
    return quick_fit(X, y * 1).compact() if kind == "compact" else quick_fit(X, y * 1)


def scored(runtime, model, rows, folder, ids=None):
    to, run = RUNTIMES[runtime]
    model.export(path := folder / f"model.{to}")
    return run(path, rows, ids)[1][:, 1]


@pytest.mark.parametrize("kind", ["default", "compact", "groups"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_spaces_letter_case_and_zeros(runtime, kind, tmp_path):
    usual = {name: known[1] for name, (known, _) in TEXTS.items()}
    rows = pd.DataFrame([usual | {name: text} for name in TEXTS for text in TEXTS[name][1]])
    ids = (["7", "007", "20.00", "8"] * 8)[: len(rows)] if kind == "groups" else None
    found = scored(runtime, of_texts(kind), rows, tmp_path, ids)
    np.testing.assert_allclose(found, of_texts(kind).predict_proba(rows, ids)[:, 1], 0, 1e-5)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_letter_case_that_was_kept(runtime, tmp_path):
    table = dpplc.read_table(io.StringIO("c,y\n" + "up,1\ndown,0\n" * 20), keep_case=True)
    model, rows = quick_fit(table, "y"), pd.DataFrame({"c": ["up", "UP", "NA"]})
    found = scored(runtime, model, rows, tmp_path)
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], 0, 1e-5)


@functools.cache
def of_one_column(kind):
    shares = np.random.default_rng(0).random(200)
    seconds = (86_000 * shares).astype(int).tolist()
    cells = {
        "number": 2000 * shares,
        "percent": [f"{100 * share:.1f}%" for share in shares],
        "comma": [f"{2000 * share:.2f}".replace(".", ",") for share in shares],
        "date": pd.Timestamp("2023") + pd.to_timedelta(900 * shares, "D"),
        "time": [datetime.time(s // 3600, s // 60 % 60) for s in seconds],
        "duration": pd.to_timedelta(seconds, "s") * 4 - pd.Timedelta(days=1),
    }[kind]
    y = shares + np.random.default_rng(1).normal(0, 0.3, 200) > 0.5
    return quick_fit(pd.DataFrame({"v": cells}), y * 1, parser="scorecard")


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize(
    ("kind", "readable", "unreadable"),
    [
        (
            "number",
            [" 12 ", "-.5", "1.5E+3", "+700.", " NA", "#DIV/0!", "", None, "true"],
            ["$5", "1,234.5", "1.234.567", "5%", "5-", "(5)", "12 kg", "1 234", "10:30", "inf"],
        ),
        ("percent", ["0.8", "80e-2"], ["80%", "80"]),
        ("comma", ["1234", "?"], ["1.234", "-1.234", "12,5"]),
        (
            "date",
            ["2024-01-31", " 2024-05-31T10:00Z", "2024-01-31 10:00:00.5+02:00", "n/a"],
            ["31.01.2024", "1/31/2024", "2024-1-31", "2024-01-31 5 pm", "2024-13-01", "45000"],
        ),
        ("time", ["17:30", "05:30:15.5", "600", ""], ["5 pm", "17h30"]),
    ],
)
def test_sql_gives_the_models_probability_or_none(database, kind, readable, unreadable, tmp_path):
    model = of_one_column(kind)
    found = scored(database, model, pd.DataFrame({"v": unreadable + readable}), tmp_path)
    assert np.isnan(found[: len(unreadable)]).all()
    expected = [model.predict_proba({"v": [cell]})[0, 1] for cell in readable]
    np.testing.assert_allclose(found[len(unreadable) :], expected, 0, 1e-5)


@pytest.mark.parametrize("database", DATABASES)
def test_a_typed_number_keeps_its_point_where_training_had_decimal_commas(database, tmp_path):
    model, rows = of_one_column("comma"), pd.DataFrame({"v": [1.234, 999.125, -1.234]})
    found = scored(database, model, rows, tmp_path)
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], 0, 1e-5)


def typed_in(database, model, columns, rows):
    """The probabilities for rows of SQL's own types."""
    statements = [
        f"CREATE TABLE dpplc_input ({columns})",
        f"INSERT INTO dpplc_input VALUES ({'), ('.join(rows)})",
        render(model._state, "sql").decode(),
    ]
    if database == "postgresql":
        with postgresql.connect() as connection:
            return [row[-1] for row in [*map(connection.run, statements)][-1]]
    with pytest.importorskip("duckdb").connect() as connection:
        return [row[-1] for row in [*map(connection.execute, statements)][-1].fetchall()]


@pytest.mark.parametrize("database", ["duckdb", "postgresql"])
def test_sql_reads_times_intervals_and_decimals(database):
    intervals = ["2 days 03:00:05.5", "1 day", "-02:30:00", "30:00:00", "-1 days 05:00:00"]
    hours = [51 + 5.5 / 3600, 24, -2.5, 30, -19]
    for kind, column, rows, cells in [
        ("time", "v TIME", ["'17:30:00'"], [datetime.time(17, 30)]),
        (
            "duration",
            "v INTERVAL",
            [f"'{text}'" for text in intervals],
            pd.to_timedelta(hours, "h"),
        ),
    ]:
        expected = of_one_column(kind).predict_proba(pd.DataFrame({"v": cells}))[:, 1]
        found = typed_in(database, of_one_column(kind), column, rows)
        np.testing.assert_allclose(found, expected, 0, 1e-5)
    model = quick_fit(pd.DataFrame({"v": pd.Categorical([1, 20, 3] * 30)}), [0, 1, 0] * 30)
    found = typed_in(database, model, "v DECIMAL(10, 2)", ["1", "20"])
    np.testing.assert_allclose(found, model.predict_proba({"v": [1, 20]})[:, 1], 0, 1e-5)


def test_sqlite_does_not_take_nanoseconds_for_seconds(tmp_path):
    rows = pd.DataFrame({"v": [3600 * 10**9, 3600]})
    found = scored("sqlite", of_one_column("duration"), rows, tmp_path)
    assert np.isnan(found).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["date", "percent", "duration"])
def test_the_query_has_no_placeholder_and_no_stage_that_old_sqlite_would_merge(kind):
    query = render(of_one_column(kind)._state, "sql").decode()
    assert "%" not in query
    assert query.count(" OFFSET 0") == query.count("SELECT\n    *") + 1
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE dpplc_input (v)")
        assert database.execute(query).fetchall() == []


def test_the_compiled_scorer_knows_markers_and_trainings_spellings():
    lines = ["-999,yes,0", "1,YES,1", "2,no,0", "3,yes,1", "-999,?,0", *["4,yes,1"] * 3]
    table = dpplc.read_table(io.StringIO("\n".join(["n,c,y", *lines * 20])), missing="-999")
    model = quick_fit(table, "y")
    scorer = capi.Scorer(model)
    assert scorer.levels["c"] == ("no", "yes", "?", "YES")
    rows = {"n": [-999, 1, -999, 2], "c": list(scorer.levels["c"])}
    found = scorer.score(np.column_stack([rows["n"], range(4)]))
    np.testing.assert_allclose(found, model.predict_proba(rows), 0, 1e-5)


def test_sqlite_does_no_more_for_each_row_when_there_are_more_rows():
    def instructions(n_rows):
        hundreds = []
        with closing(sqlite3.connect(":memory:")) as database:
            pd.DataFrame({"v": np.arange(n_rows)}).to_sql("dpplc_input", database, index=False)
            database.set_progress_handler(lambda: hundreds.append(None), 100)
            database.execute(render(of_one_column("number")._state, "sql").decode()).fetchall()
        return len(hundreds)

    assert instructions(1000) < 1.2 * 10 * instructions(100)
