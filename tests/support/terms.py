"""A model with every kind of shared term."""

import functools

import numpy as np
import pandas as pd

from tests.released.cases import with_terms
from tests.support.examples import Example, quick_fit

OPTIONS = {"n_parses": 2, "max_groups": 4, "n_warmup": 6, "n_draws": 12, "random_state": 0}


def table():
    rows = with_terms()
    return pd.DataFrame(rows["X"]), rows["y"]


def assert_has_every_term(model):
    terms, is_code = model._state.terms, model._state.encoding.is_code
    first, second = terms.sources[terms.n_curves :].T
    assert terms.n_curves
    assert set(is_code[first[second < 0]]) == {False, True}
    assert np.any(second >= 0)


@functools.cache
def terms_example():
    X, y = table()
    model, rows = quick_fit(X, y, **OPTIONS), X[:40].copy()
    assert_has_every_term(model)
    rows.loc[1, "shop"], rows.loc[2, "day"], rows.loc[3, "x"] = "unseen", None, np.nan
    return Example(model, rows)
