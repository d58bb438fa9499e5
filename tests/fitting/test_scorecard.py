import numpy as np
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.readers.inputs import as_table
from tests.support.credit import applicants, credit_model
from tests.support.examples import quick_fit
from tests.support.tables import one_hot

X, y = applicants()


def log_loss(model, rows, labels):
    return -np.log(model.predict_proba(rows)[labels[:, None] == model.classes]).mean()


def test_it_finds_the_segment_and_predicts_as_the_default_does():
    card, later = credit_model("scorecard"), applicants(seed=1)
    assert card.compact() is card
    assert {piece.regions for piece in card.pieces()} == {("record is false",), ("record is true",)}
    assert log_loss(card, *later) < 1.02 * log_loss(credit_model(), *later)


def test_its_probability_can_be_worked_out_by_hand():
    card, rows = credit_model("scorecard"), X[:200]
    points = np.zeros(len(rows))
    for name, cells in rows.items():
        curve = card.curve(name)
        if curve.x.dtype.kind == "f":
            points += np.where(
                cells.isna(), curve.special.get(None, 0), np.interp(cells, curve.x, curve.effect)
            )
        else:
            points += cells.map(dict(zip(curve.x, curve.effect, strict=True)))
    features = one_hot(card._state.encoding, as_table(rows))
    pieces = [card.pieces()[k] for k in card.predict_piece(rows)]
    points += [
        p.coef @ x.clip(*p.limits) + p.intercept for p, x in zip(pieces, features, strict=True)
    ]
    np.testing.assert_allclose(ndtr(points), card.predict_proba(rows)[:, 1], atol=1e-4)


def test_an_additive_table_keeps_no_cut_and_its_default_chains_converge():
    rows = X[~X["record"]][:1500]
    card = dpplc.fit(rows, y[rows.index], parser="scorecard", random_state=0)
    (piece,) = card.pieces()
    assert piece.regions == ("all rows",)
    assert not piece.coef.any()
    assert card.diagnostics().converged


def test_its_summary_is_short_and_has_each_columns_points():
    text = credit_model("scorecard").summary()
    assert len(text.splitlines()) < 60
    assert max(map(len, text.splitlines())) <= 100
    for words in ("scorecard", "cook: -0.", "missing: ", "for record is true", "one parse"):
        assert words in text


@pytest.mark.parametrize("rows", [np.ones((30, 2)), np.arange(30.0)[:, None] % 7])
def test_columns_that_say_nothing_leave_the_classes_rates(rows):
    card = quick_fit(rows, np.arange(30) % 3, parser="scorecard", n_draws=100)
    np.testing.assert_allclose(card.predict_proba(rows), 1 / 3, atol=0.12)
    assert "all rows" in card.summary()


def test_on_disk_it_is_much_the_same():
    card = quick_fit(X, y, parser="scorecard", memory_limit="1GB", n_draws=100)
    assert np.abs(card.predict_proba(X) - credit_model("scorecard").predict_proba(X)).mean() < 0.02


def test_given_groups_are_refused():
    with pytest.raises(dpplc.Error, match="own segments"):
        dpplc.fit(X, y, parser="scorecard", group_column="job")


def test_segments_that_nearly_agree_leave_nothing_unconverged():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, (6000, 3))
    slopes = np.select([rows[:, 0] < -1, rows[:, 0] < 0, rows[:, 0] < 1], [-1.5, 1, 1.3], -1.2)
    labels = slopes * rows[:, 1] > rng.normal(size=6000)
    card = dpplc.fit(rows, labels, parser="scorecard", random_state=0)
    assert len(card.pieces()) > 1 and card.diagnostics().converged
    assert card.summary().splitlines()[-1].startswith("Converged")
