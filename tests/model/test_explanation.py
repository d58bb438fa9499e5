import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from tests.support.credit import CURVES, JOBS, applicants, credit_model
from tests.support.examples import NAMES, example, quick_fit

X, y = applicants()
pytestmark = pytest.mark.filterwarnings("ignore::dpplc.DataWarning")
each_parser = pytest.mark.parametrize("parser", ["tree", "scorecard"])


@pytest.mark.parametrize("name", NAMES)
def test_base_and_contributions_sum_to_the_score_of_each_class(name):
    case = example(name)
    probabilities = case.probabilities()
    for code, label in enumerate(case.model.classes):
        found = case.model.explain(case.rows, case.group_ids, label=label)
        np.testing.assert_allclose(ndtr(found.score), probabilities[:, code], atol=1e-12)
        np.testing.assert_allclose(found.base + found.contributions.sum(1), found.score, atol=1e-8)
        assert set(found.columns) <= set(case.rows)


def test_of_more_classes_each_row_is_explained_for_its_own():
    case = example("mixed")
    assert np.array_equal(case.model.explain(case.rows).labels, case.model.predict(case.rows))


def test_one_hyperplane_is_explained_by_its_slopes():
    rng = np.random.default_rng(0)
    rows = rng.normal(5, [1, 10, 100], (1000, 3))
    labels = rows @ [0.5, -0.05, 0] + rng.normal(size=1000) > 2
    compact = quick_fit(rows, labels).compact()
    (piece,) = compact.pieces()
    expected = piece.coef * (rows - rows.mean(axis=0))
    np.testing.assert_allclose(compact.explain(rows).contributions, expected, atol=1e-4)
    np.testing.assert_allclose(
        compact.explain(rows, label=False).contributions, -expected, atol=1e-4
    )


def test_a_step_belongs_to_the_column_that_is_cut():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (3000, 3))
    labels = rng.random(3000) < np.where((rows[:, 1] > 0.3) & (rows[:, 0] > -0.5), 0.9, 0.1)
    for model in (full := quick_fit(rows, labels), full.compact()):
        _, second, third = model.explain([[0.0, 0.7, 0.9]]).contributions[0]
        assert second > 1.5
        assert abs(third) < 0.1 * second


def test_a_given_group_has_its_own_base_and_slopes():
    case = example("numbered-groups")
    found = case.model.explain(pd.DataFrame({"a": [1.0, 1.0], "b": [1.0, 1.0]}), [-3, 7])
    assert found.contributions.argmax(axis=1).tolist() == [0, 1]
    assert found.base[0] != found.base[1]


@each_parser
def test_importances_are_mean_contributions_and_noise_ranks_last(parser):
    model = credit_model(parser)
    importances = model.importances()
    assert list(importances)[-1] == "noise"
    assert list(importances.values()) == sorted(importances.values(), reverse=True)
    assert importances == pytest.approx(model.importances(X), rel=0.03)  # of a sample
    assert list(pd.DataFrame(importances.to_dict())["column"]) == list(importances)


def test_a_model_that_kept_no_importances_asks_for_rows():
    model = dpplc.Model(replace(credit_model()._finished_state(), assessment=None))
    with pytest.raises(dpplc.Error, match=r"importances\(X\)"):
        model.importances()
    assert model.curve("age").x[0] == 18


@each_parser
@pytest.mark.parametrize("column", CURVES)
def test_planted_curves_come_back_inside_their_bands(parser, column):
    curve = credit_model(parser).curve(column, label="late")
    values = X[column].dropna()
    assert (
        np.corrcoef(np.interp(values, curve.x, curve.effect), CURVES[column](values))[0, 1] > 0.97
    )
    assert np.all((curve.lower < curve.effect) & (curve.effect < curve.upper))
    assert (None in curve.special) == (column == "income")
    other = credit_model(parser).curve(column)
    np.testing.assert_allclose([other.effect, other.lower], [-curve.effect, -curve.upper])


@pytest.mark.parametrize("is_compact", [False, True])
def test_a_category_has_an_effect_for_each_level(is_compact):
    model = credit_model().compact() if is_compact else credit_model()
    curve = model.curve("job", label="late")
    assert curve.x.tolist() == list(JOBS)
    np.testing.assert_allclose(curve.effect, list(JOBS.values()), atol=0.15)
    assert model.curve("record").x.tolist() == [False, True]


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"codes"}))  # which has no true draws
def test_every_model_has_a_curve_for_each_column(name):
    case = example(name)
    for column in case.model.explain(case.rows[:1], case.model.group_ids and "new").columns:
        curve = case.model.curve(column)
        assert np.isfinite(pd.DataFrame(curve.to_dict()).iloc[:, 1:]).all(axis=None)
        assert np.all((curve.lower <= curve.effect + 1e-9) & (curve.effect <= curve.upper + 1e-9))


def test_the_knots_of_a_date_are_its_own_days():
    days = np.datetime64("2020-01-01") + np.arange(300) * 7 % 400
    curve = quick_fit({"day": days}, days > days[20], parser="scorecard").curve("day")
    assert np.isin(curve.x, days).all()


def test_a_curve_of_an_unknown_column_is_refused():
    with pytest.raises(dpplc.Error, match="Did you mean 'income'"):
        credit_model().curve("incom")


def test_results_print_as_tables():
    model = credit_model()
    lines = repr(model.explain(X[:50])).splitlines()
    assert lines[0].split() == ["(label)", "(score)", "(base)", *X]
    assert lines[-1] == "and 10 more rows"
    assert repr(model.curve("job")).splitlines()[2].startswith("cook")


@pytest.mark.parametrize("as_row", [pd.Series.to_dict, lambda row: row], ids=["dict", "series"])
def test_one_row_may_be_given_by_itself(as_row):
    model, place = credit_model(), int(X["income"].isna().argmax())
    with warnings.catch_warnings(action="error"):
        for row in (0, place):
            found = model.predict_proba(as_row(X.iloc[row]))
            np.testing.assert_array_equal(found, model.predict_proba(X[row : row + 1]))
