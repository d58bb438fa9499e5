"""Small tables of one number and a few repeating columns, and quick uses of them."""

import numpy as np

import dpplc
from dpplc.features.learning import LevelRule, learn_encoding
from dpplc.readers.inputs import as_aligned_table, as_table
from tests.support.tables import one_hot, save

N_ROWS = 90
X = np.random.default_rng(0).normal(size=N_ROWS).round(3)


def fit(X, y, **options):
    quick = {"n_parses": 1, "n_warmup": 10, "n_draws": 20, "n_chains": 1, "n_jobs": 1}
    return dpplc.fit(X, y, random_state=0, **quick, **options)


def cycled(cells):
    return [cells[row % len(cells)] for row in range(N_ROWS)]


def file_of(folder, **columns):
    rows = zip(X, *map(cycled, columns.values()), strict=True)
    return save(folder, "\n".join(",".join(map(str, row)) for row in [["x", *columns], *rows]))


def apply(training, later):
    encoding = learn_encoding(as_table(training), rule=LevelRule(min_count=1))
    return one_hot(encoding, as_aligned_table(later, encoding)).tolist()
