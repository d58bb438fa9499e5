import numpy as np
import pytest

import dpplc
from tests.support.large import log_loss
from tests.support.shops import shops
from tests.support.terms import OPTIONS, assert_has_every_term, table, terms_example

dd = pytest.importorskip("dask.dataframe")


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_a_model_with_every_kind_of_term_is_fitted_and_predicts_on_a_cluster(client):
    X, y = table()
    model = dpplc.fit(dd.from_pandas(X.assign(y=y), npartitions=3), "y", **OPTIONS)
    assert_has_every_term(model)
    assert log_loss(model, X, y) == pytest.approx(log_loss(terms_example().model, X, y), rel=0.02)
    assert sum(piece.n_rows for piece in model.pieces()) == len(X)
    lazy = model.predict_proba(dd.from_pandas(X, npartitions=2))
    np.testing.assert_allclose(lazy.compute(), model.predict_proba(X), atol=1e-6)


def test_levels_get_their_effects_from_every_partition(client, monkeypatch):
    X, y, excess = shops(monkeypatch)
    rows = pytest.importorskip("dask.dataframe").from_pandas(X.assign(y=y), npartitions=3)
    assert excess(dpplc.fit(rows, "y", random_state=0)) < 1.01
