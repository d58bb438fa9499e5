"""The options of a grouped study, and all that reports on it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_ndtr, ndtr

import dpplc
from tests.support.large import assert_same_fit, interrupt_at
from tests.support.sites import study

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")

COLUMNS, TRUTH = study()
TABLE = pd.DataFrame(COLUMNS)
SMALL = pd.DataFrame(study(6, 40)[0]).assign(ward=["a", "b", "b", "c"] * 60, unit="mg")
OPTIONS = {"shared": ["age"], "random_intercept": True}


def fit(table=SMALL, y="cured", **options):
    short = {"n_warmup": 30, "n_draws": 20, "n_chains": 2, "random_state": 0}
    return dpplc.fit(table, y, group_column="site", **short | options)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, n_draws=150, **OPTIONS)


def test_intercepts_that_vary_leave_two_pieces_and_the_shared_slope_is_right(model):
    pieces = sorted(model.pieces(level=0.999), key=lambda piece: -piece.coef[0])
    assert [piece.group_ids for piece in pieces] == [model.group_ids[::2], model.group_ids[1::2]]
    assert pieces[0].coef[1] == pieces[1].coef[1] == pytest.approx(0.07, abs=0.006)
    for piece, truth in zip(pieces, TRUTH[:2, :2], strict=True):
        assert np.all((piece.coef_interval[0] < truth) & (truth < piece.coef_interval[1]))
    (posterior,) = model.posteriors
    assert posterior.deviation_scale.mean(axis=(0, 1)) == pytest.approx([0, 0, 0.7], abs=0.15)


def test_effects_are_the_groups_average_in_the_users_units(model):
    effects = model.effects(0.999)
    truth = TRUTH[:, :2].mean(axis=0)
    assert effects.feature_names == ("dose", "age")
    assert np.all((effects.lower < truth) & (truth < effects.upper))
    assert effects.spread.tolist() == [pytest.approx(0.375, abs=0.04), 0]
    intercepts = TRUTH[:, 2] - TRUTH[:, :2] @ [5, 50]
    assert effects.intercept_interval[0] < intercepts.mean() < effects.intercept_interval[1]
    assert effects.intercept_spread == pytest.approx(intercepts.std(), rel=0.1)
    assert pd.DataFrame(effects.to_dict()).feature.tolist() == ["dose", "age", "(intercept)"]


def test_groups_count_by_their_rows_or_their_weights():
    weights = np.where(SMALL.site == "site 00", 6.0, 1.0)
    model = fit(sample_weight=weights, random_slopes=True)
    own = model.group_effects()
    assert own.n_rows.tolist() == [240] + [40] * 5
    assert model.effects(over="groups").mean == pytest.approx(
        np.average(own.mean, axis=0, weights=own.n_rows)
    )


def test_the_first_of_two_classes_turns_the_effects_round(model):
    cured, not_cured = model.effects(), model.effects(label=False)
    assert (cured.label, not_cured.label) == (True, False)
    assert not_cured.lower == pytest.approx(-cured.upper)


def test_group_effects_have_each_groups_own_intercept_and_its_piece(model):
    own = model.group_effects()
    assert own.group_ids == model.group_ids
    assert np.array_equal(own.piece, model.predict_piece(TABLE[::120]))
    assert own.membership.min() > 0.6
    assert np.all((own.lower < own.mean) & (own.mean < own.upper))
    assert np.corrcoef(own.intercept + own.mean @ [5, 50], TRUTH[:, 2])[0, 1] > 0.95
    margins = own.intercept + (own.mean * TABLE[["dose", "age"]][::120].to_numpy()).sum(axis=1)
    assert model.predict_proba(TABLE[::120])[:, 1] == pytest.approx(ndtr(margins), abs=0.02)
    frame = pd.DataFrame(own.to_dict()).set_index(["group", "feature"])
    assert frame["mean"]["site 03", "dose"] == own.mean[3, 0]


def test_an_effect_common_to_few_sites_is_not_shrunk_to_zero():
    rng = np.random.default_rng(0)
    site, treated = rng.integers(4, size=600), np.arange(600) % 2
    y = np.array([-0.7, -1.3, -1.0, -1.2])[site] - 0.4 * treated + rng.normal(size=600) > 0
    model = fit({"site": site, "treated": treated}, y, n_draws=500, random_intercept=True)
    # With a flat prior and an intercept for each site, the mode is where this gradient is zero.
    rows = np.column_stack([treated, np.eye(4)[site]]) * np.where(y, 1, -1)[:, None]
    mode = np.zeros(5)
    for _ in range(500):
        margins = rows @ mode
        mode += np.exp(-(margins**2) / 2 - log_ndtr(margins)) @ rows / 1000
    assert model.effects().mean[0] == pytest.approx(mode[0], abs=0.05)


def test_the_summary_opens_with_the_effects_and_explains_the_pieces(model):
    text = model.summary()
    assert text.index("Effects over the population") < text.index("Number of pieces")
    assert f"{model.effects().mean[0]:.4g}" in text
    assert "The consensus below has 2 pieces" in text
    assert "deviates from its piece" in text
    assert "random_intercept=True" not in text


def test_the_summary_suggests_random_intercepts_only_where_they_would_help():
    assert "random_intercept=True" in fit(TABLE).summary()
    same_intercepts = TABLE.assign(cured=(TABLE.dose > 5) == (np.arange(4800) // 120 % 2 == 0))
    assert "random_intercept" not in fit(same_intercepts[:960]).summary()


@pytest.mark.parametrize(
    ("options", "shared", "random"),
    [
        ({}, [], []),
        ({"shared": "ward"}, [2, 3, 4], []),
        ({"shared": [2], "random_slopes": True}, [1], [0, 2, 3, 4]),
        ({"random_slopes": ["Dose"], "random_intercept": True}, [], [0, 5]),
        ({"shared": "dose", "random_slopes": "dose", "sigma": 0.5}, [0], [0]),
        ({"shared": ["dose", "age", "ward"], "sampler": "paper"}, [0, 1, 2, 3, 4], []),
    ],
    ids=str,
)
def test_a_column_stands_for_all_its_features(options, shared, random):
    posterior = fit(**options).posteriors[0]
    assert np.flatnonzero(posterior.base_scale[0, 0] == 0).tolist() == shared
    assert posterior._random.tolist() == random
    assert (posterior.deviations is None) == (not random)
    weights = posterior.group_weights()
    ties = (weights == weights[:, :, :1]).all(axis=(0, 1, 2))
    assert all(ties[column] == (column not in random) for column in shared)


def test_the_normalised_fit_keeps_the_roles_of_the_columns_that_it_has():
    table = SMALL[["site", "dose", "age"]].assign(dose=np.exp(SMALL.dose))
    table.insert(0, "constant", 1.0)
    first, second = fit(table, SMALL.cured, shared="age", random_slopes=["dose"]).posteriors
    assert (first._random.tolist(), second._random.tolist()) == ([0], [0])
    assert np.flatnonzero(second.base_scale[0, 0] == 0).tolist() == [1]


def test_a_categorys_levels_average_zero_so_that_their_intervals_mean_something():
    table = TABLE[:1200].assign(ward=["a", "b", "b", "c"] * 300)
    table["cured"] |= (table.ward == "c") & (np.arange(1200) % 8 == 3)
    effects = fit(table, n_draws=100, random_intercept=True).effects()
    assert effects.mean[2:] @ [0.25, 0.5, 0.25] == pytest.approx(0, abs=1e-9)
    assert effects.lower[4] > 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["ages"]}, "shared cannot be used. There is no column 'ages'. Did you mean"),
        ({"random_slopes": [9]}, "random_slopes cannot be used. There is no column 9"),
        ({"shared": "site"}, "does not read column 'site'"),
        ({"random_slopes": "unit"}, "does not read column 'unit': always 'mg'"),
    ],
)
def test_a_column_that_has_no_slope_is_refused(options, message):
    with pytest.raises(dpplc.Error, match=message):
        fit(**options)


@pytest.mark.parametrize("method", ["effects", "group_effects", "to_arviz"])
def test_a_model_without_groups_has_no_effects(method):
    model = dpplc.fit(SMALL[["dose"]], SMALL.cured, n_parses=1, max_groups=1)
    with pytest.raises(dpplc.Error, match="fitted with group_ids or group_column"):
        getattr(model, method)()


def test_an_unseen_group_deviates_too_and_adapting_finds_by_how_much(model):
    rows, (posterior,) = TABLE[:120].assign(site="new"), model.posteriors
    design = np.column_stack(
        [model._state.scaling.transform(rows[["dose", "age"]].values), [1] * 120]
    )
    thetas = posterior.piece_weights[posterior._first_piece[..., None] + posterior.assignments]
    exact = ndtr(thetas @ design.T / np.hypot(1, posterior.deviation_scale[..., -1:, None]))
    with pytest.warns(dpplc.UnseenWarning):
        unseen = model.predict_proba(rows)[:, 1]
    assert unseen == pytest.approx(exact.mean(axis=(0, 1, 2)), abs=0.02)
    with pytest.warns(dpplc.UnseenWarning):
        lower, upper = model.predict_interval({"dose": [5.0], "age": [50.0], "site": ["new"]})
    assert lower[0, 1] < 0.2 < 0.7 < upper[0, 1]

    outlier = np.abs(TRUTH[:, 2]).argmax()
    rows = TABLE[120 * outlier :][:120]
    adapted = model.adapt(rows.assign(site="new"), "cured")
    assert adapted.predict_proba(rows, "new") == pytest.approx(model.predict_proba(rows), abs=0.03)
    assert adapted.predict_proba(TABLE) == pytest.approx(model.predict_proba(TABLE))
    assert adapted.effects().spread[1] == 0


def test_a_saved_model_and_its_compact_form_report_the_same(model, tmp_path):
    for each in (model, model.compact()):
        each.save(tmp_path / "model")
        loaded = dpplc.load(tmp_path / "model")
        assert_same_fit(loaded, model)
        assert repr(loaded.group_effects()) == repr(model.group_effects())


@pytest.mark.parametrize(("sampler", "sweep"), [("auto", 11), ("auto", 40), ("collapsed", 40)])
def test_a_checkpoint_resumes_to_the_same_draws(sampler, sweep, tmp_path):
    options = OPTIONS | {"random_slopes": True, "sampler": sampler, "n_jobs": 1}
    with interrupt_at(posterior=0, chain=1, sweep=sweep):
        assert fit(checkpoint=tmp_path / "fit", **options).interrupted
    assert_same_fit(fit(checkpoint=tmp_path / "fit", **options), fit(**options))


def test_rows_on_disk_give_the_same_draws():
    assert_same_fit(fit(memory_limit="1GB", **OPTIONS), fit(**OPTIONS))


def test_arviz_gets_names_and_each_rows_log_likelihood(model):
    arviz = pytest.importorskip("arviz")
    data = model.to_arviz(TABLE)
    draws, by_row = data.posterior, data.log_likelihood["y"]
    assert float(draws["effect"].sel(feature="dose").mean()) == pytest.approx(
        model.effects().mean[0]
    )
    own = draws["group_effect"].sel(group="site 07", feature="(intercept)")
    assert float(own.mean()) == pytest.approx(model.group_effects().intercept[7])
    assert by_row.sum("row").values == pytest.approx(model.posteriors[0].log_likelihood, rel=1e-4)
    assert np.array_equal(model.to_arviz(TABLE, label=False).log_likelihood["y"], by_row)
    few, pooled = TABLE[::40], fit(TABLE, concentration=1e-200, **{"shared": ["dose", "age"]})
    ranking = arviz.compare({"pooled": pooled.to_arviz(few), "own": model.to_arviz(few)})
    assert ranking.index[0] == "own"


@pytest.mark.filterwarnings("ignore::dpplc.UnseenWarning")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TABLE.drop(columns="cured"),), "pass y"),
        ((TABLE[:3].assign(site="new"),), "3 rows had no known one"),
        ((None, TABLE.cured), "y was passed without X"),
    ],
)
def test_a_log_likelihood_needs_labels_and_known_groups(model, arguments, message):
    with pytest.raises(dpplc.Error, match=message):
        model.to_arviz(*arguments)


@pytest.mark.parametrize("seed", [1, 7, 8])
def test_kinds_that_are_drawn_as_several_pieces_are_read_as_one_each(seed):
    """Their intercepts split them in many draws."""
    model = fit(
        study(seed=seed)[0], n_draws="auto", n_warmup="auto", n_chains=4, random_intercept=True
    )
    assert [len(piece.group_ids) for piece in model.pieces()] == [20, 20]
