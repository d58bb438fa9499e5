"""Categories as codes."""

import numpy as np
import pytest

import dpplc
from dpplc.features.learning import LevelRule, learn_encoding
from dpplc.features.scaling import learn_scaling
from dpplc.predictor.one_hot import LinearColumns
from dpplc.readers.inputs import as_table


def names(numbers):
    return np.array([f"level {number}x" for number in numbers], object)


def coded(**columns):
    return learn_encoding(as_table(columns), rule=LevelRule(has_terms=True))


def codes_of(encoding, cells):
    return encoding.transform(as_table({"c": np.array(cells, object)}))[:, 0].tolist()


@pytest.mark.parametrize(("n_levels", "n_each"), [(3, 9), (70, 9), (12_000, 2)])
def test_each_level_has_a_code_of_its_own(n_levels, n_each):
    levels = names(range(n_levels))
    encoding = coded(c=np.tile(levels, n_each))
    assert [feature.kind for feature in encoding.features] == ["code"]
    assert codes_of(encoding, sorted(levels)) == list(range(n_levels))
    assert 1 <= len(encoding.one_hot) <= 64


def test_levels_seen_once_are_forgotten():
    twice, once = names(range(11_000)), names(range(11_000, 11_500))
    encoding = coded(c=np.concatenate([twice, once, twice]))
    assert min(codes_of(encoding, twice)) == 0
    assert set(codes_of(encoding, once)) == {-1}


@pytest.mark.parametrize("n_distinct", [300, 250])
def test_an_identifier_is_still_left_out(n_distinct):
    with pytest.warns(dpplc.DataWarning, match="Left out 'c'"):
        encoding = coded(c=names(np.arange(300) % n_distinct), x=np.arange(300) % 7)
    assert encoding.feature_names == ("x",)


def test_a_gap_is_a_level_if_training_had_gaps_and_else_has_a_code_apart():
    cells = ["b", "a", None, "new"]
    assert codes_of(coded(c=["a", "b", None] * 5), cells) == [1, 0, 2, -1]
    assert codes_of(coded(c=["a", "b"] * 5), cells) == [1, 0, -2, -1]


def test_one_hot_columns_are_a_warp_of_the_codes():
    rng = np.random.default_rng(0)
    columns = {"c": names(rng.integers(80, size=900)), "x": rng.normal(size=900)}
    columns |= {"two": names(rng.integers(2, size=900)), "one": names([0] * 900)}
    columns["c"][::9], columns["x"][::7], columns["one"][::5] = None, np.nan, None
    table, encoding = as_table(columns), coded(**columns)
    features = encoding.transform(table)
    scaling = learn_scaling(features, is_code=encoding.is_code)
    whole = LinearColumns.whole(encoding, scaling)
    scaled = whole.warp.transform(encoding.transform(table, scaling))
    found = dict(
        zip(
            encoding.feature_names,
            (whole.scaling.center + whole.scaling.scale * scaled).T,
            strict=True,
        )
    )
    assert len(found) == 64 + 1 + 2 + 1 + 1
    for name in found.keys() - {"x", "x is missing"}:
        column, _, level = name.removesuffix(" is missing").partition("=")
        np.testing.assert_allclose(found[name], np.equal(columns[column], level or None), atol=1e-6)
    np.testing.assert_allclose(
        scaled[:, encoding.is_code[whole.warp.sources]].mean(0), 0, atol=1e-5
    )


def test_a_model_learns_every_level_and_doubts_an_unseen_one():
    rng = np.random.default_rng(0)
    level, x = rng.integers(100, size=6000), rng.normal(size=6000)
    y = x / 2 + np.where(level % 2, 1, -1) + rng.normal(size=6000) > 0
    model = dpplc.fit({"c": names(level), "x": x}, y, n_parses=2, random_state=0)
    known = {"c": names(range(100)), "x": np.zeros(100)}
    assert np.array_equal(model.predict(known), np.arange(100) % 2)
    lower, upper = model.predict_interval(known)
    with pytest.warns(dpplc.DataWarning, match="Unseen"):
        low, high = model.predict_interval({"c": ["new"], "x": [0]})
    assert low[0, 1] < 0.25
    assert high[0, 1] > 0.75
    assert (high - low)[0, 1] > 2 * np.median((upper - lower)[:, 1])
