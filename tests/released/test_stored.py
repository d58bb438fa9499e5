"""Checkpoints and pickles of every released format open whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import dpplc
from dpplc.learning.odds import shifted_posterior
from tests.released.cases import (
    CASES,
    DRAWS,
    FIXTURES,
    N_PREDICTED,
    digest,
    posteriors,
    three_classes,
)
from tests.support.posteriors import assert_same_compact

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")


def each(pattern):
    paths = sorted(FIXTURES.glob(f"format-*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def expected_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def resume(path, folder):
    return CASES[path.stem].fit(shutil.copy(path, folder))


def assert_predicts(found, expected):
    """Vector paths round float32 sums differently."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@each("*.finished")
def test_a_finished_checkpoint_gives_its_model_with_nothing_drawn_again(path, tmp_path):
    case, expected, model = CASES[path.stem], expected_of(path), resume(path, tmp_path)
    assert [digest(posterior) for posterior in posteriors(model)] == expected["digests"]
    assert_predicts(case.predict(model), expected["probabilities"])
    assert_same_compact(model, case.predict(model.compact()), expected)
    # Whatever a fit does not find under its key, it works out again and saves.
    assert Path(tmp_path, path.name).read_bytes() == path.read_bytes()


@each("*.half-way")
def test_a_half_way_checkpoint_keeps_its_draws_and_parses_and_goes_on(path, tmp_path):
    case, drawn = CASES[path.stem], expected_of(path)["drawn half-way"]
    model, whole = resume(path, tmp_path), resume(path.with_suffix(".finished"), tmp_path)
    assert not model.interrupted
    assert model.feature_names == whole.feature_names
    assert len(model.posteriors) == len(whole.posteriors)
    # The compact model's parse is made only when its turn comes.
    n_parsed = len(drawn) if any(drawn[-1]) else len(whole.posteriors)
    for number in range(n_parsed):
        found, stored = posteriors(model)[number], posteriors(whole)[number]
        assert found.base_mean.shape == stored.base_mean.shape
        # Another vector path may send a row that lies on a cut to its other side.
        np.testing.assert_allclose(found.group_sizes, stored.group_sizes, rtol=0, atol=2)
        tolerance = 0
        if model.group_ids and model._state.odds_shift is not None:
            # That shift is fitted to all the posteriors, and one not yet begun has another seed.
            found, stored, tolerance = unshifted(found, model), unshifted(stored, whole), 1e-5
        for chain, n_draws in enumerate(drawn[number]):
            for kept, before in zip(draws_of(found), draws_of(stored), strict=True):
                np.testing.assert_allclose(
                    kept[chain, :n_draws], before[chain, :n_draws], rtol=0, atol=tolerance
                )
        if found.log_likelihood is not None:
            last = found.log_likelihood[:, -3:].mean(), stored.log_likelihood[:, -3:].mean()
            assert last[0] == pytest.approx(last[1], rel=0.25, abs=10)
    assert np.abs(case.predict(model) - case.predict(whole)).mean() < 0.05


@pytest.mark.parametrize("case", [str.title, str.lower, str.upper])
def test_a_checkpoint_that_took_a_files_booleans_for_text_resumes(case, tmp_path):
    """Format 1 read them so. A frame's categories give its checkpoint the same digest."""
    pd = pytest.importorskip("pandas")
    x = np.arange(40.0) * 7 % 11
    words = [case("false"), case("true")]
    rows = pd.DataFrame({"x": x})
    for name, truths in {"y": x > 4, "g": np.arange(40) < 20}.items():
        rows[name] = pd.Categorical.from_codes(1 * truths, words)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    options = {"group_column": "g", "n_draws": 8, "checkpoint": tmp_path / "fit"}
    before, after = (dpplc.fit(X, "y", **options) for X in (rows, tmp_path / "rows.csv"))
    assert before.classes.tolist() == words
    assert after.classes.tolist() == [False, True]
    assert digest(after.posteriors[0]) == digest(before.posteriors[0])


def unshifted(posterior, model):
    shift = model._state.odds_shift.inverse
    return shifted_posterior(posterior, shift.gains.item(), shift.intercepts.item())


def draws_of(posterior):
    arrays = [getattr(posterior, name) for name in DRAWS] + [posterior.group_weights()]
    return [array for array in arrays if array is not None]


@each("estimator.pickle")
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_pickled_estimator_predicts_and_can_be_fitted_again(path):
    clone = pytest.importorskip("sklearn.base").clone
    estimator, expected, rows = pickle.loads(path.read_bytes()), expected_of(path), three_classes()
    X = rows["X"][:N_PREDICTED]
    assert_predicts(estimator.predict_proba(X), expected["probabilities"])
    assert estimator.predict(X).tolist() == expected["labels"]
    assert estimator.classes_.tolist() == estimator.model_.classes.tolist() == ["a", "b", "c"]
    assert estimator.n_features_in_ == 3
    parameters = json.loads(json.dumps(estimator.get_params()))
    assert parameters.items() >= expected["parameters"].items()
    assert "n_parses=2" in repr(estimator)
    assert clone(estimator).fit(**rows).score(**rows) > 0.8
