"""A pandas index in another order could mean either pairing, so it is refused."""

import pandas as pd
import pytest

import dpplc
from tests.support.columns import X, cycled, fit

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")

FRAME, Y, IDS = pd.DataFrame({"x": X}), pd.Series(X > 0), pd.Series(cycled("abc"))


def estimator(**options):
    return dpplc.DPPLClassifier(n_parses=1, n_draws=5, n_warmup=5, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit(FRAME, Y[::-1]),
        lambda: fit(FRAME, Y[::-1], memory_limit="1GB"),
        lambda: fit(FRAME, Y, sample_weight=Y[::-1] + 1),
        lambda: fit(X[:, None], Y, group_ids=IDS[::-1]),
        lambda: fit({"x": FRAME["x"], "y": Y[::-1]}, "y"),
        lambda: fit(FRAME, Y, group_ids=IDS).predict(FRAME, IDS[::-1]),
        lambda: fit(FRAME, Y, group_ids=IDS).adapt(FRAME, Y[::-1], "d"),
        lambda: estimator(class_weight="balanced").fit(FRAME, Y, sample_weight=Y[::-1] + 1),
        lambda: estimator().fit(FRAME, Y).score(FRAME, Y[::-1]),
    ],
)
def test_an_index_in_another_order_is_refused(call):
    with pytest.raises(dpplc.Error, match=r"in another order.*\.loc\[.*to_numpy"):
        call()


def test_any_other_index_pairs_by_position():
    expected = fit(FRAME, Y).predict_proba(FRAME)
    stacked = FRAME.set_axis(FRAME.index % 7)
    for frame, y in (stacked, Y), (FRAME, Y.set_axis(Y.index * 2)):
        assert (fit(frame, y).predict_proba(FRAME) == expected).all()
