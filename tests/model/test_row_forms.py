"""A dict and a sparse matrix have paths of their own, which must agree with a table's."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dpplc
from tests.support.examples import quick_fit

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.where(RNG.random(600) < 0.1, np.nan, RNG.lognormal(size=600)),
        "count": RNG.integers(40, size=600),
        "is_new": RNG.random(600) < 0.5,
        "kind": RNG.choice(["a", "b", "NA", None], 600),
        "code": pd.Categorical(RNG.integers(3, size=600)),
        "site": RNG.integers(5, size=600),
    }
)
MARGIN = (TABLE["size"] > 1) ^ TABLE["is_new"]
LABELS = np.where(
    RNG.random(600) < 0.1, RNG.integers(3, size=600), MARGIN + (TABLE["kind"] == "a") * 1
)


@pytest.mark.parametrize("options", [{}, {"parser": "scorecard"}, {"group_column": "site"}])
def test_a_dict_of_plain_cells_is_scored_as_its_row_of_a_table(options):
    model = quick_fit(TABLE, LABELS, **options)
    rows = TABLE[:60].to_dict("records")
    found = np.vstack([model._state.row_scorer.score(row) for row in rows])
    np.testing.assert_allclose(found, model.predict_proba(TABLE[:60]), rtol=1e-12)
    assert [model.predict(row | {"note": "x"})[0] for row in rows] == list(
        model.predict(TABLE[:60])
    )


def test_other_cells_are_left_to_the_readers():
    model, row = quick_fit(TABLE, LABELS), TABLE[:1].to_dict("records")[0]
    same = model.predict_proba(row | {"count": str(row["count"]), "code": float(row["code"])})
    np.testing.assert_allclose(same, model.predict_proba(row), rtol=1e-12)
    with pytest.warns(dpplc.DataWarning, match="Unseen"):
        model.predict_proba(row | {"kind": "z"})
    with pytest.raises(dpplc.Error, match="infinite"):
        model.predict_proba(row | {"size": np.inf})
    with pytest.raises(dpplc.Error, match="lacks 1 column"):
        model.predict_proba({name: cell for name, cell in row.items() if name != "size"})


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_rows_are_scored_as_dense_ones_without_becoming_them(n_classes, monkeypatch):
    X = sparse.random(1500, 300, density=0.02, format="lil", random_state=0)
    X[:, :2] = RNG.normal(size=(1500, 2))
    dense = X.toarray()
    labels = ((dense[:, 0] * dense[:, 1] > 0) + (dense[:, 2:20].sum(axis=1) > 0) * 1) % n_classes
    full = quick_fit(X.tocsr(), labels)
    expected = [(model, model.predict_proba(dense)) for model in (full, full.compact())]
    monkeypatch.setattr("dpplc.features.table.Table.dense", None)
    for model, probabilities in expected:
        np.testing.assert_allclose(model.predict_proba(X.tocsr()), probabilities, atol=1e-5)
