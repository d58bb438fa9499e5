"""What goes in a paper: the population's effects, reference levels and marginal effects."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import norm

import dpplc
from dpplc.sampling.averages import over_groups, over_population

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")

RNG, N = np.random.default_rng(0), 3000
TABLE = pd.DataFrame(
    {
        "site": np.arange(N) % 15,
        "age": RNG.normal(50, 10, N),
        "smokes": RNG.integers(2, size=N),
        "arm": RNG.choice(["high", "low", "placebo"], N, p=[0.5, 0.3, 0.2]),
        "sex": RNG.choice(["f", "m"], N, p=[0.6, 0.4]),
    }
)
INTERCEPTS = RNG.normal(0, 0.5, 15)


def margins(table):
    arm = table.arm.map({"high": 1.0, "low": 0.4, "placebo": 0.0})
    others = 0.05 * (table.age - 50) - 0.6 * table.smokes + 0.3 * (table.sex == "m")
    return (INTERCEPTS[table.site] + arm + others).to_numpy()


TABLE["y"] = margins(TABLE) + RNG.normal(size=N) > 0


def fit(table=TABLE, **options):
    short = {"n_warmup": 40, "n_draws": 150, "n_chains": 2, "random_state": 0}
    return dpplc.fit(table, "y", group_column="site", **short | options)


@pytest.fixture(scope="module")
def model():
    return fit(shared=True, random_intercept=True)


def test_the_populations_interval_holds_its_mean_though_sites_are_few():
    held = []
    for seed in range(30):
        rng, site = np.random.default_rng(seed), np.repeat(np.arange(6), 200)
        (intercepts, slopes), dose = rng.normal(0, 0.4, (2, 6)), rng.normal(size=1200)
        y = intercepts[site] + slopes[site] * dose + rng.normal(size=1200) > 0
        table = {"site": site, "dose": dose, "y": y}
        model = fit(table, random_intercept=True, random_slopes=True, n_chains=1)
        found = model.effects(), model.effects(over="groups")
        held.append([each.lower[0] < 0 < each.upper[0] for each in found])
    population, these_groups = np.mean(held, axis=0)
    assert these_groups < 0.5 < 0.75 < population


def test_the_averages_are_those_of_the_groups_and_of_new_groups():
    (posterior,) = fit(TABLE[:600], random_slopes=["age"], random_intercept=True).posteriors
    contrasts = RNG.normal(size=(posterior.piece_weights.shape[1], 2))
    own, (mean, spread) = posterior.group_weights() @ contrasts, over_groups(posterior, contrasts)
    np.testing.assert_allclose([mean, spread], [own.mean(axis=2), own.std(axis=2)], atol=1e-5)
    new = dpplc.learning.members.unseen_weights(posterior, 100_000) @ contrasts
    mean, spread = over_population(posterior, contrasts)
    assert mean.mean(axis=(0, 1)) == pytest.approx(new.mean(axis=0), abs=0.05)
    assert (mean.var(axis=(0, 1)) + (spread**2).mean(axis=(0, 1))) ** 0.5 == pytest.approx(
        new.std(axis=0), rel=0.05
    )


def test_all_columns_can_be_shared_and_the_spread_has_an_interval(model):
    effects = model.effects()
    assert not effects.spread_interval.any()
    frame = pd.DataFrame(fit(TABLE[:600]).effects().to_dict())
    assert np.all((frame.spread_lower < frame.spread) & (frame.spread < frame.spread_upper))
    low, high = effects.intercept_spread_interval
    assert low < 0.5 < high


def test_levels_are_set_against_a_reference(model):
    effects = model.effects(0.999, reference={"arm": "placebo", "sex": "m"})
    assert effects.feature_names[2:] == ("arm=high", "arm=low", "arm=placebo", "sex=f")
    truth = [0.05, -0.6, 1, 0.4, 0, -0.3]
    assert np.all((effects.lower <= truth) & (truth <= effects.upper))
    assert (effects.lower[4], effects.upper[4]) == (0, 0)
    plain = model.effects()
    assert effects.intercept == pytest.approx(plain.intercept + plain.mean[4:].sum())
    assert np.array_equal(model.effects(reference={"sex": "f"}).mean, plain.mean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": "sites"}, "over must be one of 'population', 'groups'"),
        ({"reference": "placebo"}, "reference must be a dict"),
        ({"reference": {"arms": "low"}}, "reference cannot be used. There is no column 'arms'"),
        ({"reference": {"age": 50}}, "'age', which has no effects by level"),
        ({"reference": {"arm": "none"}}, "level of 'arm' must be one of 'high', 'low'"),
    ],
)
def test_a_wrong_request_is_refused(model, arguments, message):
    with pytest.raises(dpplc.Error, match=message):
        model.effects(**arguments)


def test_marginal_effects_are_average_changes_in_probability(model):
    def rate(**values):
        return ndtr(margins(TABLE.assign(**values))).mean()

    found = model.marginal_effects(TABLE, 0.999, reference={"arm": "placebo"})
    assert found.feature_names == ("age", "smokes", "arm=high", "arm=low", "sex=m")
    assert found.reference == {"arm": "placebo", "sex": "f"}
    truth = [0.05 * norm.pdf(margins(TABLE)).mean(), rate(smokes=1) - rate(smokes=0)]
    truth += [rate(arm=arm) - rate(arm="placebo") for arm in ("high", "low")]
    truth += [rate(sex="m") - rate(sex="f")]
    assert np.all((found.lower < truth) & (truth < found.upper))
    on, off = (model.predict_draws(TABLE.assign(smokes=k))[:, :, 1].mean(axis=1) for k in (1, 0))
    assert found.mean[1] == pytest.approx((on - off).mean(), abs=1e-5)
    other = model.marginal_effects(TABLE[:50], label=False)
    assert other.mean == pytest.approx(-model.marginal_effects(TABLE[:50]).mean)


def test_each_draw_of_the_probabilities_is_one_draw_of_the_weights(model):
    draws, data = model.predict_draws(TABLE[:40]), model.to_arviz(TABLE[:40])
    assert draws.shape == (300, 40, 2)
    likelihoods = np.exp(data.log_likelihood["y"].to_numpy()).reshape(300, 40)
    np.testing.assert_allclose(draws[:, np.arange(40), 1 * TABLE.y[:40]], likelihoods, atol=1e-5)


def test_a_model_without_groups_has_draws_that_agree_with_its_intervals():
    model = dpplc.fit(TABLE[:500].drop(columns="site"), "y", n_parses=3, random_state=0)
    draws = model.predict_draws(TABLE[:40])
    ends = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    np.testing.assert_allclose(ends, model.predict_interval(TABLE[:40]), atol=1e-6)
    with pytest.raises(dpplc.Error, match="fitted with group_ids or group_column"):
        model.marginal_effects(TABLE)


def test_short_chains_say_so_beside_the_numbers_and_the_diagnostics_check_the_effects(model):
    for table in (model.effects(), model.group_effects(), model.marginal_effects(TABLE[:9])):
        assert table.converged is False
        assert "before these had converged" in repr(table)
    assert "before these had converged" in model.summary()
    checked = {check.quantity for check in model.diagnostics().checks}
    assert {"effect[age]", "effect[(intercept)]", "spread[(intercept)]"} <= checked
    assert "spread[age]" not in checked


@pytest.mark.parametrize(
    ("weights", "options"),
    [
        (1 + np.arange(300) % 7, {"weight_kind": "counts"}),
        (RNG.random(300), {"class_weight": "balanced"}),
    ],
)
def test_each_rows_log_likelihood_counts_its_weight(weights, options):
    table = TABLE[:300].assign(w=weights)
    model = fit(table, sample_weight="w", n_draws=20, **options)
    data = model.to_arviz(table)
    total = data.log_likelihood["y"].sum("row").to_numpy()
    assert total == pytest.approx(data.posterior["total_log_likelihood"].to_numpy(), rel=1e-4)
    apart = model.to_arviz(TABLE[:300], sample_weight=weights)
    assert np.array_equal(apart.log_likelihood["y"], data.log_likelihood["y"])
    with pytest.raises(dpplc.Error, match="fitted with weights"):
        model.to_arviz(TABLE[:300])


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_interval", "predict_draws", "explain"]
)
def test_rows_with_no_ids_at_all_are_refused(model, method):
    with pytest.raises(dpplc.Error, match=r"lacks the group column, 'site'.*group_ids=\"new\""):
        getattr(model, method)(TABLE.drop(columns="site"))


def test_a_search_that_would_score_without_the_ids_is_refused():
    selection = pytest.importorskip("sklearn.model_selection")
    estimator, (X, y) = dpplc.DPPLClassifier(n_draws=12), (TABLE[["age"]][:200], TABLE.y[:200])
    ids = {"group_ids": TABLE.site[:200]}
    with pytest.raises(dpplc.Error, match="name their column as group_column"):
        selection.cross_val_score(estimator, X, y, params=ids, error_score="raise")
    assert estimator.fit(X, y, **ids).score(X, y, **ids) > 0.6
