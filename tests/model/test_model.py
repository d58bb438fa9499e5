import pickle
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.sampling.rhat_ess import ess_bulk
from tests.support.shapes import plant
from tests.support.sites import TWO_KINDS

RNG = np.random.default_rng(0)
POINTS, INSIDE = plant("triangle", RNG).sample(2000, RNG)
FRAME = pd.DataFrame({"east": 500 + 30 * POINTS[:, 0], "north": POINTS[:, 1] / 1000})
LABELS = np.where(INSIDE, "yes", "no")
SITE_X, SITE_Y, SITES = TWO_KINDS.sample(50, RNG)


@pytest.fixture(scope="module")
def model():
    return dpplc.fit(FRAME, LABELS, random_state=0)


@pytest.fixture(scope="module")
def three_classes():
    return dpplc.fit(FRAME, np.where(INSIDE, 0, 1 + (POINTS[:, 0] > 0)), n_parses=2, random_state=0)


@pytest.fixture(scope="module")
def grouped():
    return dpplc.fit(SITE_X, SITE_Y, group_ids=SITES, random_state=0)


def from_pieces(model, X, groups=None, label=None):
    pieces, located = model.pieces(label), model.predict_piece(X, groups, label=label)
    margins = np.array([np.asarray(X) @ piece.coef + piece.intercept for piece in pieces])
    return ndtr(margins[located, np.arange(len(X))])


class TestPrediction:
    def test_predict_is_the_most_probable_class(self, three_classes):
        best = three_classes.predict_proba(FRAME).argmax(axis=1)
        assert np.array_equal(three_classes.predict(FRAME), three_classes.classes[best])

    def test_a_threshold_decides_for_the_second_class(self, model, three_classes):
        expected = np.where(model.predict_proba(FRAME)[:, 1] >= 0.1, "yes", "no")
        assert np.array_equal(model.predict(FRAME, threshold=0.1), expected)
        with pytest.raises(dpplc.Error, match="threshold must be a probability"):
            model.predict(FRAME, threshold=10)
        with pytest.raises(dpplc.Error, match="two classes"):
            three_classes.predict(FRAME, threshold=0.5)

    def test_chunks_and_threads_change_nothing(self, grouped):
        def everything(copies, n_jobs):
            X, ids = np.tile(SITE_X, (copies, 1)), np.tile(SITES + 1, copies)
            found = grouped.predict_proba(X, ids, n_jobs=n_jobs)[-len(SITES) :]
            X, ids = X[: 20 * len(SITES)], ids[: 20 * len(SITES)]
            ends = grouped.predict_interval(X, 0.8, ids, n_jobs=n_jobs)
            return found, *(end[-len(SITES) :] for end in ends)

        assert np.allclose(
            everything(600_000 // len(SITES), 2), everything(1, 1), rtol=0, atol=1e-12
        )

    @pytest.mark.memory
    def test_memory_does_not_grow_with_the_rows(self):
        X = np.random.default_rng(0).standard_normal((1_000_000, 20), dtype=np.float32)
        model = dpplc.fit(X[:200], X[:200, 0] > 0, n_parses=1, random_state=0)
        tracemalloc.start()
        probabilities = model.predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - probabilities.nbytes < 50e6

    def test_groups_are_refused_if_the_model_has_none(self, model):
        with pytest.raises(dpplc.Error, match="fitted without groups"):
            model.predict(FRAME, np.zeros(len(FRAME)))

    def test_a_pickled_model_reads_and_predicts_the_same(self, model):
        copy = pickle.loads(pickle.dumps(model))
        assert np.array_equal(copy.predict_proba(FRAME), model.predict_proba(FRAME))
        assert copy.summary() == model.summary()


class TestIntervals:
    @pytest.mark.parametrize("compact", [False, True])
    def test_they_nest_around_the_prediction(self, three_classes, compact):
        model = three_classes.compact() if compact else three_classes
        wide, narrow = model.predict_interval(FRAME, 0.95), model.predict_interval(FRAME, 0.5)
        ordered = [wide[0], narrow[0], model.predict_proba(FRAME), narrow[1], wide[1]]
        assert np.all(np.diff(ordered, axis=0, prepend=0, append=1) >= 0)
        assert np.mean(wide[1] - wide[0]) > 1.5 * np.mean(narrow[1] - narrow[0])

    def test_they_are_quantiles_of_the_draws(self, grouped):
        design = np.append(grouped._state.scaling.transform(SITE_X[:1]), 1)
        draws = ndtr(grouped.posteriors[0].group_weights()[:, :, 4] @ design)
        lower, upper = grouped.predict_interval(SITE_X[:1], 0.8, 4)
        assert np.mean(draws < lower[0, 1]) == pytest.approx(0.1, abs=0.01)
        assert np.mean(draws > upper[0, 1]) == pytest.approx(0.1, abs=0.01)
        assert lower[0, 0] == pytest.approx(1 - upper[0, 1])

    def test_copies_of_a_parse_do_not_narrow_them(self, model):
        def mean_width(copies):
            parts = {
                n: (getattr(model._state, n)[0][:1] * copies,) for n in ("members", "posteriors")
            }
            lower, upper = dpplc.Model(replace(model._state, **parts)).predict_interval(FRAME)
            return np.mean(upper - lower)

        assert mean_width(8) == pytest.approx(mean_width(1), rel=0.15)

    def test_an_unseen_group_could_be_of_either_kind(self, grouped):
        lower, upper = grouped.predict_interval([[2, 0], [2, 0]], group_ids=[0, "new"])
        assert lower[0, 1] > 0.9
        assert (lower[1, 1], upper[1, 1]) == pytest.approx((0, 1), abs=0.05)

    @pytest.mark.parametrize("level", [0, 1, 90, -0.5, float("nan"), "0.9", None])
    def test_bad_level(self, model, level):
        with pytest.raises(dpplc.Error, match="level must be"):
            model.predict_interval(FRAME, level)


class TestPieces:
    def test_they_are_the_compact_predictions(self, model, grouped):
        expected = model.compact().predict_proba(FRAME)
        assert from_pieces(model, FRAME) == pytest.approx(expected[:, 1], abs=1e-5)
        assert from_pieces(model, FRAME, label="no") == pytest.approx(expected[:, 0], abs=1e-5)
        expected = grouped.compact().predict_proba(SITE_X, SITES)
        assert from_pieces(grouped, SITE_X, SITES) == pytest.approx(expected[:, 1], abs=1e-5)

    def test_with_more_classes_they_are_normalised(self, three_classes):
        scores = np.column_stack([from_pieces(three_classes, FRAME, label=k) for k in range(3)])
        telling = scores.sum(axis=1) > 0.01
        expected = three_classes.compact().predict_proba(FRAME[telling])
        assert expected == pytest.approx((scores.T / scores.sum(axis=1)).T[telling], abs=1e-3)

    def test_their_rules_pick_their_rows(self, model):
        located = model.predict_piece(FRAME)
        for number, piece in enumerate(model.pieces()):
            hits = sum(FRAME.eval(rule).to_numpy(int) for rule in piece.regions)
            assert np.mean(hits == (located == number)) > 0.998
            assert piece.n_rows == np.sum(located == number)

    def test_intervals_follow_the_level(self, model):
        for narrow, wide in zip(model.pieces(level=0.5), model.pieces(), strict=True):
            ends = [wide.coef_interval[0], narrow.coef_interval[0], wide.coef]
            assert np.all(
                np.diff([*ends, narrow.coef_interval[1], wide.coef_interval[1]], 1, 0) > 0
            )
            assert wide.intercept_interval[0] < wide.intercept < wide.intercept_interval[1]

    @pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
    def test_intervals_follow_the_units(self, grouped, unit):
        piece = dpplc.fit(SITE_X * unit, SITE_Y, group_ids=SITES, random_state=0).pieces()[0]
        assert piece.coef_interval * unit == pytest.approx(grouped.pieces()[0].coef_interval)

    def test_an_unseen_group_has_no_piece(self, grouped):
        assert grouped.predict_piece(SITE_X[:2], [2, 99]).tolist() == [1, -1]

    def test_labels(self, three_classes):
        assert {piece.label for piece in three_classes.pieces()} == {0, 1, 2}
        with pytest.raises(dpplc.Error, match="label must be one of 0, 1, 2; found 'x'"):
            three_classes.pieces("x")
        with pytest.raises(dpplc.Error, match="label="):
            three_classes.predict_piece(FRAME)

    def test_compact_is_idempotent(self, model):
        assert model.compact().compact() is model.compact()
        assert len(model.compact().posteriors) == 1


class TestSummary:
    def test_names_what_a_reader_needs(self, model):
        text, first = model.summary(), model.pieces()[0]
        for words in ("2,000 rows", "'yes'", "pieces: 3, ", first.regions[0], "Converged"):
            assert words in text
        assert f"{first.coef[1]:.4g}" in text
        assert repr(text) == text

    def test_opens_with_the_score_and_then_the_columns_and_says_whose_the_pieces_are(self, model):
        text = model.summary()
        assert text.split("\n", 1)[1].startswith(str(model.holdout()))
        parts = "Columns that matter", "belong to the compact model", "for the full one", "Piece 0"
        assert sorted(parts, key=text.index) == list(parts)

    @pytest.mark.parametrize(("n_draws", "verdict"), [(40, "Not converged"), (3000, "Converged")])
    def test_has_one_line_on_convergence_which_judges_its_slopes(self, n_draws, verdict):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(300, 2))
        labels = X[:, 0] + rng.normal(size=300) > 0
        model = dpplc.fit(X, labels, n_parses=1, n_draws=n_draws, random_state=0)
        (line,) = re.findall(r".*onverge.*", model.summary())
        assert line.startswith(f"{verdict} in these numbers")
        draws = model.compact().posteriors[0].group_weights()[:, :, 0, :-1]
        assert int(line.split("draws ")[1].split(".")[0].replace(",", "")) <= min(
            map(ess_bulk, np.moveaxis(draws, 2, 0))
        )

    def test_advises_draws_that_are_enough(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(300, 2))
        labels, options = X[:, 0] + rng.normal(size=300) > 0, {"n_parses": 1, "random_state": 0}
        (advised,) = re.findall(
            r"Try n_draws=(\d+)", dpplc.fit(X, labels, n_draws=100, **options).summary()
        )
        assert "Converged" in dpplc.fit(X, labels, n_draws=int(advised), **options).summary()

    @pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
    def test_is_short_however_many_the_classes(self):
        labels = np.digitize(POINTS[:600, 0], np.linspace(-1.8, 1.8, 19))
        model = dpplc.fit(POINTS[:600], labels, n_parses=1, random_state=0)
        assert len(model.summary().splitlines()) <= 80
        assert re.search(r"the first \d+ of 20 classes", model.summary())
        assert "(intercept)" in model.summary(19)

    def test_picks_a_class(self, three_classes):
        assert re.findall(r"Class (\d) against", three_classes.summary(label=1)) == ["1"]

    def test_ranks_slopes_by_what_they_do_for_a_standard_deviation(self):
        rng = np.random.default_rng(0)
        X = np.column_stack([rng.random((1500, 20)) < 0.01, rng.normal(0, 100, 1500)])
        labels = 3 * X[:, 0] + 0.006 * X[:, -1] + rng.normal(size=1500) > 0
        text = dpplc.fit(X, labels, n_parses=1, random_state=0).summary()
        assert re.findall(r"^    (x\d+) ", text, re.MULTILINE)[:2] == ["x20", "x0"]

    def test_says_when_the_compact_model_is_much_worse(self, model):
        rings = np.sin(5 * np.hypot(*POINTS.T)) > 0
        worse = dpplc.fit(POINTS, rings, n_parses=1, random_state=0)
        losses = [
            -np.log(m.predict_proba(POINTS)[rings[:, None] == m.classes]).mean()
            for m in (worse.compact(), worse)
        ]
        for text in (worse.summary(), worse.compact().summary()):
            assert "log loss is {:.3g}, against {:.3g}".format(*losses) in text
        assert "much worse" not in model.summary()

    def test_lists_groups(self, grouped):
        assert "4 groups: 2, 5, 8, 11" in grouped.summary()

    def test_names_cannot_drive_a_terminal_or_a_notebook(self):
        names = ["\x1b[2Jeast<script>", "two\nlines"]
        labels = np.where(INSIDE, "\x1b[31m", "no")
        model = dpplc.fit(FRAME.set_axis(names, axis=1), labels, n_parses=1)
        text, page = model.summary(), model._repr_html_()
        assert "<script>" not in page
        assert "east&lt;script&gt;</td>" in page
        assert "\x1b" not in text
        assert r"two\nlines" in text

    def test_a_fit_cut_short_before_its_compact_model(self, model):
        cut_short = dpplc.Model(replace(model._finished_state(), compact=None, interrupted=True))
        assert "interrupted" in cut_short.summary()
        with pytest.raises(dpplc.Error, match="interrupted"):
            cut_short.pieces()


@pytest.mark.parametrize(
    "damage",
    [
        {"classes": np.array([1, 2, 3])},
        {"group_ids": ("a",)},
        {"anchor": 0},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_parts_that_do_not_fit_together_are_refused(model, damage):
    with pytest.raises(dpplc.Error, match="not valid"):
        replace(model._state, **damage)
