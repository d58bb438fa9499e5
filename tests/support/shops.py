"""A table of many shops, most of whose rows lie outside the sample that the search sees."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from dpplc.fitting import defaults, recipe

N_SHOPS, N_ROWS = 2000, 60_000


def shops(monkeypatch, n_classes=2):
    """Return rows and labels, and a function of a model: its loss over that of the shops' rates."""
    small = replace(defaults.TREES, search_cells=0, sample_rows=5000)
    monkeypatch.setattr(recipe, "TREES", small)
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(np.ones(n_classes), N_SHOPS)
    if n_classes == 2:
        rates = ndtr(rng.normal(size=(N_SHOPS, 1)) * [-1, 1])
    shop = rng.integers(N_SHOPS, size=N_ROWS)
    y = (rng.random((N_ROWS, 1)) > rates.cumsum(axis=1)[shop, :-1]).sum(axis=1)
    names = np.array([f"s{k}" for k in range(N_SHOPS)])
    counts = np.ones(rates.shape)
    np.add.at(counts, (shop, y), 1)
    right = -(rates * np.log(counts / counts.sum(axis=1, keepdims=True))).sum()

    def excess(model):
        found = model.predict_proba(pd.DataFrame({"shop": names, "x": 0.0}))
        return -(rates * np.log(found)).sum() / right

    return pd.DataFrame({"shop": names[shop], "x": rng.normal(size=N_ROWS)}), y, excess
