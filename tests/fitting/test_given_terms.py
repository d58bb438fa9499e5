"""Given groups with curves that they share, and with crossed groupings."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.cli import main
from tests.support.large import assert_same_fit, interrupt_at
from tests.support.runtimes import RUNTIMES

pytestmark = pytest.mark.filterwarnings(
    "ignore::dpplc.ConvergenceWarning", "ignore::dpplc.UnseenWarning"
)

RNG, N = np.random.default_rng(0), 3000
INTERCEPTS, ITEMS = RNG.normal(0, 0.5, 20), RNG.normal(0, 0.6, 30)
ITEMS -= np.tile([ITEMS[::2].mean(), ITEMS[1::2].mean()], 15)
TABLE = pd.DataFrame({"site": np.arange(N) % 20, "item": RNG.integers(30, size=N)})
TABLE["age"], TABLE["hard"] = RNG.normal(size=N), TABLE.item % 2
TABLE["dose"] = 0.5 * TABLE.age**2 + RNG.normal(size=N)
LINES = INTERCEPTS[TABLE.site] + 0.5 * TABLE.dose
TRUTH = LINES - 0.8 * TABLE.age**2 + 0.3 * TABLE.age + ITEMS[TABLE.item] + 0.4 * TABLE.hard
TABLE["y"] = TRUTH + RNG.normal(size=N) > 0
OPTIONS = {"crossed": ["item"], "shared": True, "random_intercept": True}


def fit(table=TABLE, **options):
    short = {"n_warmup": 30, "n_draws": 100, "n_chains": 2, "random_state": 0, "n_jobs": 1}
    return dpplc.fit(table, "y", group_column="site", **short | OPTIONS | options)


def error_of(model, rows=TABLE):
    return np.abs(model.predict_proba(rows)[:, 1] - ndtr(TRUTH[rows.index])).mean()


@pytest.fixture(scope="module")
def model():
    return fit()


def test_a_curve_is_found_and_confounds_no_slope(model):
    straight = fit(linear=True)
    assert max(error_of(model), error_of(model.compact())) < 0.06 < 0.1 < error_of(straight)
    effects = model.effects(0.99)
    assert effects.feature_names == ("age", "hard", "dose")
    assert np.all((effects.lower[1:] < [0.4, 0.5]) & (effects.upper[1:] > [0.4, 0.5]))
    assert straight.effects().upper[2] < 0.3
    assert model.holdout().log_loss < 0.85 * straight.holdout().log_loss


def test_the_curves_doubt_widens_the_effect_that_it_confounds(model):
    drawn = model.posteriors[0].base_mean[:, :, 2].std() / model._state.scaling.scale[3]
    effects = model.effects(0.6827)
    assert 1.05 * drawn < (effects.upper[2] - effects.lower[2]) / 2 < 2 * drawn


def test_labels_that_are_linear_get_no_terms():
    table = TABLE.drop(columns="item").assign(y=LINES + RNG.normal(size=N) > 0)
    assert fit(table, crossed=())._state.terms is None


def test_groups_may_differ_in_a_strong_curve_but_not_in_a_shared_or_monotone_one():
    rng = np.random.default_rng(1)
    margins = TABLE.dose - np.where(TABLE.site % 2, 2.5, 0.5) * np.cos(2 * TABLE.age)
    table = TABLE[["site", "age", "dose"]].assign(y=margins + rng.normal(size=N) > 0)
    free, tied = (fit(table, crossed=(), shared=shared) for shared in ((), ["age", "dose"]))
    errors = [np.abs(m.predict_proba(table)[:, 1] - ndtr(margins)).mean() for m in (free, tied)]
    assert errors[0] < 0.8 * errors[1]
    assert free.effects().feature_names == ("age", "dose")
    found = free.explain(table[:200])
    assert ndtr(found.base + found.contributions.sum(axis=1)) == pytest.approx(
        free.predict_proba(table[:200])[:, 1], abs=1e-4
    )
    new = table[table.site == 1].assign(site=99)
    adapted = free.adapt(new.drop(columns="y"), new.y)
    assert np.abs(adapted.predict_proba(new)[:, 1] - ndtr(margins[new.index])).mean() < errors[1]
    monotone = fit(table, crossed=(), shared=["dose"], monotone={"age": 1})
    for model in (tied, monotone):
        assert all(m.warp.n_columns <= 2 for m in model._state.members[0])


@pytest.mark.parametrize("options", [{}, {"random_slopes": True}], ids=["pieces", "deviations"])
def test_with_no_terms_the_band_of_a_curve_is_the_doubt_about_the_populations_line(options):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(60), 60)
    dose, arm = rng.normal(5, 2, len(site)), rng.choice(["a", "b", "c"], len(site))
    margins = rng.normal(0.3, 0.3, 60)[site] * (dose - 5) + 0.5 * (arm == "c")
    y, table = margins + rng.normal(size=len(site)) > 0, {"dose": dose, "arm": arm}
    model = dpplc.fit(table, y, group_ids=site, linear=True, n_draws=50, random_state=0, **options)
    curve, effects = model.curve("dose"), model.effects()
    reach = curve.x[-1] - dose.mean()
    ends = np.array([curve.lower[-1], curve.effect[-1], curve.upper[-1]]) / reach
    assert ends == pytest.approx([effects.lower[0], effects.mean[0], effects.upper[0]], abs=2e-3)
    assert ends[2] - ends[0] < effects.spread[0]
    assert np.diff(model.curve("arm").effect) == pytest.approx(np.diff(effects.mean[1:4]), abs=1e-3)


def test_a_curve_has_its_line_and_an_explanation_adds_up(model):
    curve, ages = model.curve("age"), np.array([-1.5, 0, 1.5])
    expected = 0.8 * (1 - ages**2) + 0.3 * ages
    assert np.interp(ages, curve.x, curve.effect) == pytest.approx(expected, abs=0.25)
    assert np.all((curve.lower < curve.effect) & (curve.effect < curve.upper))
    assert np.diff(model.curve("hard").effect) == pytest.approx(model.effects().mean[1], abs=0.01)
    found = model.explain(TABLE[:200])
    assert ndtr(found.base + found.contributions.sum(axis=1)) == pytest.approx(
        model.predict_proba(TABLE[:200])[:, 1], abs=1e-4
    )
    own = found.contributions[:, found.columns.index("item")]
    assert np.corrcoef(own, ITEMS[TABLE.item[:200]])[0, 1] > 0.9


def test_a_crossed_grouping_has_a_spread_and_widens_what_is_constant_within_it(model):
    effects, curve = model.effects(), model.curve("item")
    _, lower, upper = effects.crossed_spread["item"]
    assert lower < ITEMS.std() < upper
    assert "between the levels of item" in repr(effects)
    assert np.corrcoef(curve.effect, ITEMS[curve.x.astype(int)])[0, 1] > 0.9
    # The difference of two means of 15 items each.
    error = (effects.upper[1] - effects.lower[1]) / (2 * 1.645)
    assert error == pytest.approx(ITEMS.std() * (2 / 15) ** 0.5, rel=0.3)
    known, new = (np.subtract(*model.predict_interval(TABLE[:99].assign(item=k))) for k in (3, 77))
    assert new.mean() < 2 * known.mean() < 0


def test_likelihoods_and_draws_have_the_terms_and_each_draws_own_levels():
    model = fit(TABLE[:600], linear=True, n_draws=20)
    data = model.to_arviz(TABLE[:600])
    by_row = data.log_likelihood["y"].to_numpy()
    assert by_row.sum(axis=2) == pytest.approx(model.posteriors[0].log_likelihood, rel=1e-4)
    drawn = model.predict_draws(TABLE[:600])[:, np.arange(600), 1 * TABLE.y[:600]]
    np.testing.assert_allclose(drawn, np.exp(by_row).reshape(40, -1), atol=1e-5)
    assert data.posterior["crossed_spread"].sel(grouping="item").shape == (2, 20)


def test_likelihoods_and_intervals_have_the_curves(model):
    given = model.predict_proba(TABLE[:500])[np.arange(500), 1 * TABLE.y[:500]]
    drawn = np.exp(model.to_arviz(TABLE[:500]).log_likelihood["y"]).mean(["chain", "draw"])
    assert np.abs(drawn.to_numpy() - given).mean() < 0.01
    (lower, upper), truth = model.predict_interval(TABLE[:500]), ndtr(TRUTH[:500])
    assert 0.8 < np.mean((lower[:, 1] < truth) & (truth < upper[:, 1])) < 0.99


def test_a_new_group_is_seated_on_top_of_the_terms(model):
    # These rows' curve is far below zero, which must not be taken for their site's intercept.
    own = TABLE[TABLE.site == INTERCEPTS.argmax()].assign(site=99)
    adapted = model.adapt(own[own.age.abs() > 0.8], "y")
    assert error_of(adapted, own) < 0.08 < error_of(model, own)


def test_a_monotone_column_is_so_in_every_group_and_has_no_slope():
    model = fit(TABLE[:1000], shared=(), monotone={"age": -1})
    grid = TABLE.iloc[np.arange(21).repeat(60)].assign(age=np.tile(np.linspace(-9, 9, 60), 21))
    grid["site"] = np.arange(21).repeat(60)
    for each in (model, model.compact()):
        probabilities = each.predict_proba(grid)[:, 1].reshape(21, 60)
        assert np.diff(probabilities).max() <= 1e-6 < 0.1 < np.ptp(probabilities, axis=1).min()
    assert np.isnan(model.effects().mean).tolist() == [True, False, False]
    assert "has a curve and no slope" in model.summary()


def test_each_of_many_classes_has_its_own_terms():
    table = TABLE[:1200].assign(y=np.digitize(TRUTH + RNG.normal(size=N), [-0.7, 0.7])[:1200])
    model, straight = (fit(table, n_draws=20, linear=linear) for linear in (False, True))
    assert model.holdout().log_loss < 0.95 * straight.holdout().log_loss
    low, _, high = (model.curve("item", label=k).effect for k in range(3))
    assert np.corrcoef(low, high)[0, 1] < -0.7


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports_have_the_terms(model, runtime, tmp_path):
    rows = TABLE[:20].assign(item=TABLE.item[:20].astype(str), site=[*range(19), 77])
    cells, ids = rows.drop(columns="y"), list(map(str, rows.site))
    to, run = RUNTIMES[runtime]
    model.export(path := tmp_path / f"model.{to}")
    found = run(path, cells, ids)[1][:, 1]
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], 0, 1e-5)


def test_a_file_a_checkpoint_and_rows_on_disk_give_the_same_model(tmp_path):
    table, short = TABLE[:1000], {"n_draws": 15, "n_warmup": 10}
    model = fit(table, **short)
    assert model._state.study.term_errors is not None
    model.save(tmp_path / "model")
    with interrupt_at(chain=1, sweep=14):
        assert fit(table, checkpoint=tmp_path / "fit", **short).interrupted
    resumed = fit(table, checkpoint=tmp_path / "fit", **short)
    for other in (dpplc.load(tmp_path / "model"), resumed, fit(table, memory_limit="1GB", **short)):
        assert_same_fit(other, model)
        assert np.array_equal(other.predict_proba(table), model.predict_proba(table))
        assert repr(other.effects()) == repr(model.effects())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crossed": "items"}, "There is no column 'items'"),
        ({"crossed": "site"}, "'site' holds the groups, so it cannot be crossed"),
        ({"crossed": "age"}, "'age' cannot be crossed: 3,000 different values"),
        ({"monotone": {"age": 1}, "linear": True}, "a fit with linear=True"),
        ({"random_slopes": "item"}, "'item' is a crossed grouping"),
    ],
)
def test_what_cannot_be_used_is_refused(options, message):
    with pytest.raises(dpplc.Error, match=message):
        fit(**options)


def test_a_crossed_grouping_may_be_the_only_column_and_may_have_gaps():
    items = TABLE.item.where(TABLE.index % 50 > 0)
    model = fit(TABLE[["site", "y"]].assign(item=items), n_draws=20)
    assert model.feature_names == ()
    assert len(model.curve("item").x) == 30
    gap, new = model.predict_proba({"site": [1, 1], "item": [None, 77]})
    assert np.array_equal(gap, new)
    assert "between the levels of item" in model.summary()


def test_the_command_line_takes_these_options(tmp_path):
    TABLE[:600].to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--target", "y", "--group", "site", "--n-draws", "12", "-q"]
    flags += ["--crossed", "item", "--linear", "--shared"]
    assert not main(["fit", str(tmp_path / "rows.csv"), "-o", str(tmp_path / "model"), *flags])
    effects = dpplc.load(tmp_path / "model").effects()
    assert (list(effects.crossed_spread), effects.spread.tolist()) == (["item"], [0, 0, 0])
