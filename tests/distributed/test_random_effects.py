import dask.dataframe as dd
import pandas as pd
import pytest

import dpplc
from tests.support.sites import study


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_shared_columns_and_random_effects_on_workers(client):
    table = pd.DataFrame(study(6, 400)[0]).sample(frac=1, random_state=0, ignore_index=True)
    options = {"group_column": "site", "shared": "age", "random_intercept": True}
    options |= {"n_warmup": 2, "n_draws": 4, "n_chains": 1, "random_state": 0}
    far, near = (dpplc.fit(X, "cured", **options) for X in (dd.from_pandas(table, 2), table))
    assert far.effects().spread[1] == 0
    assert far.posteriors[0].deviations.shape == (1, 4, 6, 1)
    assert abs(far.predict_proba(table) - near.predict_proba(table)).mean() < 0.04
