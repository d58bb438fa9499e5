"""A credit table with known curves, a category, gaps, one segment and a column of noise."""

import functools

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tests.support.examples import quick_fit

JOBS = {"clerk": 0.0, "cook": 0.5, "nurse": -0.5, "pilot": 0.0}
CURVES = {
    "age": lambda age: ((age - 45) / 22) ** 2,
    "income": lambda income: -0.9 * np.log(income / 40_000),
}


def applicants(n_rows=4000, seed=0):
    """Return the rows and the labels. Debt matters only to those who have a record."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "income": rng.lognormal(np.log(40_000), 0.5, n_rows).round(),
            "job": rng.choice(list(JOBS), n_rows),
            "record": rng.random(n_rows) < 0.3,
            "debt": rng.uniform(0, 10, n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    margin = sum(curve(X[name]) for name, curve in CURVES.items()) + X["job"].map(JOBS)
    margin += 0.35 * X["record"] * (X["debt"] - 3) - 1.3
    X.loc[rng.random(n_rows) < 0.05, "income"] = np.nan
    return X, np.where(rng.random(n_rows) < ndtr(margin), "late", "paid")


@functools.cache
def credit_model(parser="tree"):
    return quick_fit(*applicants(), parser=parser, n_draws=100 if parser == "scorecard" else 12)
