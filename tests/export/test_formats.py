"""What is particular to one format, and the refusals."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.export import c_source, expressions, onnx_model, render, sql_query, sql_syntax
from dpplc.export.expressions import Expression, spell
from tests.support.examples import AWKWARD, NAMES, built, example, quick_fit
from tests.support.runtimes import compile_c


def sqlite():
    return closing(sqlite3.connect(":memory:"))


def evaluate(term, x):
    functions = {"x": x, "exp": np.exp, "if_positive": lambda x, *both: np.where(x > 0, *both)}
    return eval(spell(term, {}), functions)


def test_the_elementary_normal_cdf_is_accurate_far_into_the_tail():
    x = np.linspace(-37, 9, 20_001)
    found = evaluate(expressions.normal_cdf(Expression("x")), x)
    np.testing.assert_allclose(found, ndtr(x), rtol=1e-9)


def test_the_elementary_float32_rounds_as_a_cast_does():
    x = np.random.default_rng(0).standard_cauchy(100_000)
    x = np.append(x, np.float32(x) + np.spacing(np.float32(x)).astype(float) / 2)  # ties
    assert np.array_equal(evaluate(expressions.float32(Expression("x")), x), np.float32(x))


@pytest.mark.parametrize("name", NAMES)
def test_onnx_passes_its_checker(name):
    onnx.checker.check_model(render(example(name).model, "onnx"), full_check=True)


def test_onnx_of_an_array_takes_that_one_matrix_with_any_number_of_rows():
    onnxruntime = pytest.importorskip("onnxruntime")
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 1] = np.nan
    model = quick_fit(X, X[:, 0] * X[:, 2] > 0)
    session = onnxruntime.InferenceSession(render(model, "onnx"))
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("X", ["rows", 3])]
    for n in (0, 1, 200):
        labels, probabilities = session.run(None, {"X": X[:n]})
        np.testing.assert_allclose(probabilities, model.predict_proba(X)[:n], atol=1e-5)
        assert np.array_equal(labels, model.predict(X)[:n])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_two_c_models_link_into_one_program_through_the_header(language, tmp_path):
    for prefix, name in (("one_", "compact-numeric"), ("two_", "compact-mixed")):
        example(name).model.export(source := tmp_path / f"{prefix}.c")
        compile_c(source.with_suffix(".o"), "-c", f"-DDPPLC_PREFIX={prefix}", source)
    example("compact-mixed").model.export(tmp_path / "model.h")
    (tmp_path / "main.c").write_text(
        '#define DPPLC_PREFIX one_\n#include "model.h"\n#undef DPPLC_PREFIX\n'
        '#define DPPLC_PREFIX two_\n#include "model.h"\n'
        "int main(void) {\n"
        "    double numbers[3] = {0}, p[2];\n"
        "    int best = one_predict(numbers, 0, 0, p);\n"
        "    return 100 * (p[best] > p[!best]) + 10 * one_n_classes + two_n_classes;\n"
        "}\n"
    )
    compile_c(tmp_path / "main.o", "-c", tmp_path / "main.c", language=language)
    compile_c(tmp_path / "main", *tmp_path.glob("*.o"))
    assert subprocess.run(tmp_path / "main").returncode == 123


@pytest.mark.parametrize("connect", [sqlite, duckdb.connect])
def test_sql_dates_match_numpy(connect):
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
    query = f"WITH t(x) AS (VALUES {rows}) SELECT {sql_syntax.days('x')} FROM t"
    expected = (np.array([*cases.values()], "M8[us]") - np.datetime64(0, "us")).astype("m8[us]")
    with connect() as database:
        found = np.array(database.execute(query).fetchall(), float).ravel()
    np.testing.assert_allclose(found, expected / np.timedelta64(1, "D"), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("connect", "gap"), [(sqlite, "''"), (duckdb.connect, "'nan'::DOUBLE")])
def test_sql_reads_a_view_with_a_group_column_and_names_its_results(connect, gap):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=90), "kind": pd.Categorical([1, 2, 3] * 30)})
    X["site"] = pd.to_datetime(["2020-01-01", "2021-01-01"] * 45)
    y = np.where((X["x"] + X["kind"].astype(int) > 2) ^ (X.index % 2 == 1), *AWKWARD[:2])
    model = quick_fit(X, y, group_column="site")
    with connect() as database:
        # Also the name of a stage of the query.
        database.execute("CREATE TABLE features (key TEXT, x DOUBLE, kind DOUBLE, site TIMESTAMP)")
        database.execute(f"INSERT INTO features VALUES ('k', {gap}, 3, '2021-01-01 00:00:00')")
        database.execute("CREATE VIEW dpplc_input AS SELECT * FROM features")
        result = database.execute(render(model, "sql").decode())
        names, (row,) = [column[0] for column in result.description], result.fetchall()
    probabilities = [f"p_{label}" for label in model.classes]
    assert names == ["dpplc_row", "key", "x", "kind", "site", "prediction", *probabilities]
    expected = model.predict_proba(X[5:6].assign(x=np.nan))
    np.testing.assert_allclose([row[-2:]], expected, atol=1e-5)


@pytest.mark.parametrize("connect", [sqlite, duckdb.connect])
def test_sql_reads_exact_numbers_to_the_last_bit(connect):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300)).tolist()
    numbers += [0.0, -3.0, 0.1, 2.0**53, 5e-324]
    table = sql_syntax.values("t", ["x"], ([sql_syntax.exact(x)] for x in numbers))
    with connect() as database:
        assert [
            x for (x,) in database.execute(f"WITH {table} SELECT x FROM t").fetchall()
        ] == numbers


def test_sqlite_does_no_more_for_each_row_when_there_are_more_levels():
    def instructions(case, copies):
        hundreds = []
        with sqlite() as database:
            pd.concat([case.rows] * copies).to_sql("dpplc_input", database, index=False)
            database.set_progress_handler(lambda: hundreds.append(None), 100)
            database.execute(render(case.model, "sql").decode()).fetchall()
        return len(hundreds)

    few, many = (instructions(c, 2) - instructions(c, 1) for c in (built(), example("terms")))
    assert many < 1.5 * few


def test_levels_and_terms_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(sql_query, "MAX_NUMBERS", 2500)
    render(built().model, "sql")
    for case in (built(None, n_towns=3000), built(n_towns=1000)):
        with pytest.raises(dpplc.Error, match="too large for SQL"):
            render(case.model, "sql")


@pytest.mark.parametrize(
    ("name", "version"),
    [("terms", 2), ("intercepts", 2), ("codes", 2), ("separable", 1), ("compact-mixed", 2)],
)
def test_json_has_a_new_version_only_if_a_scorer_needs_more_than_before(name, version):
    document = json.loads(render(example(name).model, "json"))
    assert document["version"] == version
    assert ("terms" in document) == ("levels" in document) == (version == 2)


def test_c_spells_each_float32_exactly_and_leaves_out_padding():
    case = example("terms")
    with np.printoptions(legacy="1.13"):
        source, ensemble = render(case.model, "c").decode(), case.model._state.ensemble

    def table(name):
        items = re.search(rf"float {name}\[\] = {{(.*?),\s*}}", source, re.DOTALL)[1]
        return np.float32(items.replace("f", "").split(","))

    member = ensemble.members[0][0]
    for name, array in {
        "terms_values": ensemble.terms.values,
        "warp0_slopes": member.warp.slopes,
        "voter0_factors_values": member.moments.factors,
        "voter0_directions_values": member.gate.directions,
    }.items():
        assert np.array_equal(table(name), array[array != 0])


def test_sqlite_does_not_read_an_absent_column_as_text():
    with sqlite() as database:
        database.execute("CREATE TABLE dpplc_input (a, b)")
        with pytest.raises(sqlite3.OperationalError, match=r"no such column: i\.time"):
            database.execute(render(example("numeric").model, "sql").decode())


@pytest.mark.parametrize(
    ("to", "module"), [("sql", sql_query), ("c", c_source), ("onnx", onnx_model)]
)
def test_a_model_too_large_is_refused_and_its_compact_form_is_not(
    to, module, monkeypatch, tmp_path
):
    monkeypatch.setattr(module, "MAX_NUMBERS", 150)
    model, path = example("numeric").model, tmp_path / "model"
    path.write_text("old")
    with pytest.raises(dpplc.Error, match=rf"(?i)too large for {to}.*limit is 150.*compact\(\)"):
        model.export(path, to=to)
    assert path.read_text() == "old"
    model.compact().export(path, to=to)
    assert path.read_bytes() != b"old"


@pytest.mark.parametrize(
    ("to", "names", "labels", "message"),
    [
        ("sql", ["a", "A"], "ny", "cannot tell the column 'A' from 'a'"),
        ("sql", ["a", "dpplc_row"], "ny", "cannot tell the column 'dpplc_row'"),
        ("sql", ["a", "b\0c"], "ny", "NUL"),
        ("c", ["a", "b"], ["n", "y\0y"], "NUL"),
        ("c", ["a", "b"], ["n", "\udc80"], "not valid Unicode"),
        ("pmml", ["a", "b"], "ny", "to must be one of 'onnx', 'c', 'h', 'sql', 'json'; found"),
        (None, ["a", "b"], "ny", "does not tell the format"),
    ],
)
def test_what_a_format_cannot_spell_is_refused(to, names, labels, message, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=names)
    model = quick_fit(X, np.array([*labels] * 10))
    with pytest.raises(dpplc.Error, match=re.escape(message)):
        model.export(tmp_path / "model", to=to)
    assert not list(tmp_path.iterdir())


def test_the_suffix_names_the_format_and_json_is_strict(tmp_path):
    example("mixed").model.export(tmp_path / "model.JSON")
    document = json.loads((tmp_path / "model.JSON").read_text(), parse_constant=pytest.fail)
    assert document["classes"] == sorted(AWKWARD[:3])
