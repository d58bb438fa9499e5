import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpplc


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_groups_with_curves_and_crossed_effects_are_fitted_on_a_cluster(client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.arange(900) % 3, "item": rng.integers(8, size=900)})
    table["x"] = rng.normal(size=900)
    table["y"] = table.x**2 - 1 + rng.normal(size=8)[table.item] + rng.normal(size=900) > 0
    options = {"crossed": "item", "n_warmup": 6, "n_draws": 8, "n_chains": 1, "random_state": 0}
    near, far = (
        dpplc.fit(rows, "y", group_column="site", **options)
        for rows in (table, dd.from_pandas(table, npartitions=2))
    )
    assert "1 curve, 1 category table" in far.summary()
    assert abs(far.predict_proba(table) - near.predict_proba(table)).mean() < 0.04
