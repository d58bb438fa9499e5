import numpy as np
import pandas as pd
import pytest

import dpplc
from tests.support.sites import PLANES, TWO_KINDS, Sites

X, y, GROUPS = TWO_KINDS.sample(80, np.random.default_rng(0))
# One group of each known kind, and one of a new kind.
NEWCOMERS = Sites(np.vstack([PLANES, [0.0, 2.0, 0.0]]))
NEW_X, NEW_Y, NEW = NEWCOMERS.sample(20, np.random.default_rng(1))
NEW_IDS = np.array([100, -1, 5.5])


@pytest.fixture(scope="module")
def model():
    return dpplc.fit(X, y, group_ids=GROUPS, random_state=0)


@pytest.fixture(scope="module")
def adapted(model):
    return model.adapt(NEW_X, NEW_Y, NEW_IDS[NEW])


@pytest.mark.parametrize("group", range(3))
def test_twenty_labels_beat_being_unseen(model, adapted, group):
    truth = NEWCOMERS.probability(X, group)
    before, after = (
        np.abs(m.predict_proba(X, NEW_IDS[group])[:, 1] - truth).mean() for m in (model, adapted)
    )
    assert after < 0.5 * before


def test_groups_join_their_kind_or_start_a_piece(adapted):
    assert adapted.predict_piece(X[:3], NEW_IDS).tolist() == [0, 1, 2]
    assert [piece.n_rows for piece in adapted.pieces()] == [660, 340, 20]


def test_known_groups_and_the_original_are_untouched(model, adapted):
    assert adapted.predict_proba(X, GROUPS) == pytest.approx(model.predict_proba(X, GROUPS))
    assert model.group_ids == tuple(range(12))
    assert adapted.group_ids == tuple(sorted([*range(12), *NEW_IDS]))


def test_a_reloaded_model_adapts_the_same_and_can_adapt_again(model, adapted, tmp_path):
    model.save(tmp_path / "model")
    again = dpplc.load(tmp_path / "model").adapt(NEW_X, NEW_Y, NEW_IDS[NEW])
    assert np.array_equal(again.predict_proba(X, 100), adapted.predict_proba(X, 100))
    again.adapt(X[:1], y[:1], "one row").save(tmp_path / "model")
    assert dpplc.load(tmp_path / "model").group_ids[-1] == "one row"


def test_a_compact_model_stays_compact(model):
    adapted = model.compact().adapt(NEW_X, NEW_Y, NEW_IDS[NEW])
    assert adapted.compact() is adapted
    assert np.array_equal(adapted.predict_proba(X, -1), adapted.predict_proba(X, 2))


def test_many_classes_and_named_columns():
    labels = np.where(X[:, 0] > 1, "far", np.where(y, "yes", "no"))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": GROUPS, "label": labels})
    old, new = frame[GROUPS < 11], frame[GROUPS == 11]
    model = dpplc.fit(old, "label", group_column="site", random_state=0)
    adapted, rest = model.adapt(new[:25], "label"), new[25:]
    before, after = (np.mean(m.predict(rest) == rest.label) for m in (model, adapted))
    assert after > max(before, 0.75)


def test_rows_with_no_label_are_reported(model):
    with pytest.warns(dpplc.DataWarning, match="1 row with no label"):
        adapted = model.adapt(X[:3], [0, 1, None], ["a", "a", "b"])
    assert adapted.posteriors[0].group_sizes[-2:].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("labels", "ids", "message"),
    [
        ([0, 1], [3, 50], "already knows these groups: 3"),
        ([0, 7], "new", "label 7 is not one of"),
        ([0], "new", "lengths must match"),
        ([0, 1], ["new"], "lengths must match"),
        ([0, 1], None, "pass group_ids"),
        ([0, 1], ["new", None], "group id is missing"),
        ([None, None], "new", "No row has a label"),
    ],
)
def test_bad_input(model, labels, ids, message):
    with pytest.raises(dpplc.Error, match=message):
        model.adapt(X[:2], labels, ids)


def test_a_parsed_model_cannot_adapt():
    with pytest.raises(dpplc.Error, match="fitted with group_ids"):
        dpplc.fit(X, y, n_parses=1).adapt(X, y, GROUPS)
