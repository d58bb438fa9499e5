"""What is particular to one format, and the refusals."""

import ctypes
import json
import re

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.export import c_source, expressions, onnx_model, render, sql
from dpplc.export.expressions import Expression, spell
from tests.support.examples import AWKWARD, NAMES, example, quick_fit
from tests.support.runtimes import compile_c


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
    onnx.checker.check_model(render(example(name).model._state, "onnx"), full_check=True)


def test_onnx_of_an_array_takes_that_one_matrix_with_any_number_of_rows():
    onnxruntime = pytest.importorskip("onnxruntime")
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 1] = np.nan
    model = quick_fit(X, X[:, 0] * X[:, 2] > 0)
    session = onnxruntime.InferenceSession(render(model._state, "onnx"))
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("X", ["rows", 3])]
    for n in (0, 1, 200):
        labels, probabilities = session.run(None, {"X": X[:n]})
        np.testing.assert_allclose(probabilities, model.predict_proba(X)[:n], atol=1e-5)
        assert np.array_equal(labels, model.predict(X)[:n])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_two_c_models_link_into_one_program_through_the_header(language, tmp_path):
    for prefix, name in (("one_", "compact-numeric"), ("two_", "compact-mixed")):
        example(name).model.export(source := tmp_path / f"{prefix}.c")
        compile_c(source.with_suffix(".o"), "-c", "-fPIC", f"-DDPPLC_PREFIX={prefix}", source)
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
    compile_c(tmp_path / "main.o", "-c", "-fPIC", tmp_path / "main.c", language=language)
    compile_c(tmp_path / "main.so", "-shared", *tmp_path.glob("*.o"))
    assert ctypes.CDLL(str(tmp_path / "main.so")).main() == 123


@pytest.mark.parametrize("name", ["terms", "separable"])
def test_json_has_one_version_whatever_the_model(name):
    assert json.loads(render(example(name).model._state, "json"))["version"] == 3


def test_c_spells_each_float32_exactly_and_leaves_out_padding():
    case = example("terms")
    with np.printoptions(legacy="1.13"):
        source = render(case.model._state, "c").decode()

    def table(name):
        items = re.search(rf"float {name}\[\] = {{(.*?),\s*}}", source, re.DOTALL)[1]
        return np.float32(items.replace("f", "").split(","))

    member = case.model._state.members[0][0]
    for name, array in {
        "terms_values": case.model._state.terms.values,
        "warp0_slopes": member.warp.slopes,
        "member0_factors_values": member.moments.factors,
        "member0_directions_values": member.gate.directions,
    }.items():
        assert np.array_equal(table(name), array[array != 0])


@pytest.mark.parametrize(("to", "module"), [("sql", sql), ("c", c_source), ("onnx", onnx_model)])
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
