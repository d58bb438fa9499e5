"""A date's hour, weekday and season."""

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.readers.inputs import as_table
from tests.support.examples import log_loss, quick_fit


def moments(n_rows, days, unit="s", start="2023-01-01"):
    offsets = pd.to_timedelta(np.random.default_rng(0).uniform(0, days, n_rows), "D")
    return (pd.Timestamp(start) + offsets).floor(unit)


def encoding_of(at, **options):
    return quick_fit({"at": at}, np.arange(len(at)) % 2, **options)._state.encoding


def test_the_cycles_are_those_of_the_calendar_on_whole_hours_and_before_1970():
    at = moments(3000, 40_000, "h", start="1920-01-01")
    _, hour, weekday, season = encoding_of(at).transform(as_table({"at": at})).T
    assert hour.tolist() == at.hour.tolist() and weekday.tolist() == at.day_of_week.tolist()
    assert np.abs((season + 0.5 - at.day_of_year * 52 / 365.25 + 26) % 52 - 26).max() < 1


@pytest.mark.parametrize(
    ("days", "unit", "options", "kinds"),
    [
        (1, "s", {}, []),
        (5, "s", {}, ["hour"]),
        (100, "D", {}, ["weekday"]),
        (800, "D", {}, ["weekday", "season"]),
        (800, "7D", {}, ["season"]),
        (800, "s", {"monotone": {"at": 1}}, []),
        (800, "s", {"parser": "scorecard"}, []),
    ],
)
def test_a_date_has_the_cycles_that_it_goes_round(days, unit, options, kinds):
    features = encoding_of(moments(300, days, unit), **options).features
    assert [feature.kind for feature in features] == ["number", *kinds]


@pytest.fixture(scope="module")
def nights_and_weekends():
    rng, at = np.random.default_rng(1), moments(9000, 730)
    truth = 0.1 + 0.5 * (at.day_of_week >= 5) + 0.3 * (at.hour < 6)
    X, y = pd.DataFrame({"at": at, "v": rng.normal(size=9000)}), rng.random(9000) < truth
    return dpplc.fit(X[:6000], y[:6000], random_state=0), X[6000:], y[6000:], truth[6000:]


def test_nights_and_weekends_are_found_and_credited_to_the_column(nights_and_weekends):
    model, X, y, truth = nights_and_weekends
    assert log_loss(model, X, y) < -1.02 * np.log(np.where(y, truth, 1 - truth)).mean()
    explained = model.explain(X)
    assert explained.columns == ("at", "v") and model.feature_names == ("at", "v")
    assert np.corrcoef(explained.contributions[:, 0], truth)[0, 1] > 0.97


def test_each_cycle_has_a_curve_and_the_trend_has_none_of_them(nights_and_weekends):
    model = nights_and_weekends[0]
    weekday, hour = model.curve("at weekday"), model.curve("at hour")
    assert weekday.column == "at weekday" and weekday.x.tolist() == list(range(7))
    assert weekday.effect[5:].min() - weekday.effect[:5].max() > 1.2
    assert hour.effect[:6].min() - hour.effect[6:].max() > 0.5
    assert np.ptp(model.curve("at").effect) < 0.2


def test_a_date_that_is_missing_for_the_first_time_is_no_particular_day(nights_and_weekends):
    model, _, _, truth = nights_and_weekends
    rows = pd.DataFrame({"at": pd.to_datetime([None, "2024-01-01"]), "v": 0.0})
    assert model.predict_proba(rows)[0, 1] == pytest.approx(truth.mean(), abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_nor_do_cuts_send_it_to_one_side(seed):
    rng, at = np.random.default_rng(1), moments(6000, 730)
    truth = np.where(at.day_of_week >= 5, 0.6 + 0.3 * (at.hour < 12), 0.1)
    model = dpplc.fit({"at": at}, rng.random(6000) < truth, random_state=seed)
    rows = {"at": pd.to_datetime([None, "2024-01-01"])}
    assert model.predict_proba(rows)[0, 1] > 0.18  # a weekday has 0.1, and all days 0.29
