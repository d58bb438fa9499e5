"""Time and log loss on wide tables, dense and sparse, beside logistic regression.

    python -m benchmarks.wide

The labels follow a probit of norm 2 in some of the columns. The peer's C is cross-validated.
"""

import time
import tracemalloc
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import dpplc
from benchmarks.tables import log_loss

# Rows, columns, the columns that matter, and the ones in a sparse row of indicators.
CASES = [
    *((200, width, 5, None) for width in (100, 500, 1000, 5000)),
    *((3000, width, 2 * width // 5, None) for width in (100, 500, 1000, 5000)),
    (20_000, 5000, 1000, 30),
    (200_000, 20_000, 4000, 30),
]
TEST_ROWS = 3000


def make_rows(n_rows: int, width: int, n_real: int, ones: int | None, seed: int) -> tuple[Any, Any]:
    rng, slopes = np.random.default_rng(seed), np.zeros(width)
    slopes[:n_real] = np.random.default_rng(0).normal(size=n_real)
    if ones is None:
        X, spread = rng.normal(size=(n_rows, width)), np.linalg.norm(slopes)
    else:
        cells = np.repeat(np.arange(n_rows), ones), rng.integers(width, size=n_rows * ones)
        X = sparse.csr_matrix((np.ones(n_rows * ones), cells), (n_rows, width)).minimum(1)
        spread = slopes.std() * ones**0.5
    return X, 1 * (2 * (X @ slopes) / spread > rng.normal(size=n_rows))


def measure(n_rows: int, *shape: Any) -> list[str]:
    (X, y), (X_test, y_test) = make_rows(n_rows, *shape, 1), make_rows(TEST_ROWS, *shape, 2)
    started = time.process_time()
    model = dpplc.fit(X, y, n_jobs=1, random_state=0)
    fitted = time.process_time()
    model.compact()
    finished = time.process_time()
    tracemalloc.start()
    dpplc.fit(X, y, n_jobs=1, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    grid = {"C": np.logspace(-3, 1, 9)}
    peer = GridSearchCV(LogisticRegression(max_iter=300), grid, scoring="neg_log_loss", cv=3)
    losses = (log_loss(m.predict_proba(X_test), y_test) for m in (model, peer.fit(X, y)))
    figures = [f"{fitted - started:.2f}", f"{finished - fitted:.2f}", f"{peak / 1e6:.0f}"]
    return figures + [f"{loss:.3f}" for loss in losses]


def main() -> None:
    dpplc.fit(*make_rows(100, 200, 5, 3, 0)).compact()  # so that no import is timed
    print("| Rows | Columns | That matter | Fit, s | Compact, s | Peak MB | Log loss | Logistic |")
    print("|--:" * 8 + "|")
    for case in CASES:
        n_rows, width, n_real, ones = case
        shape = [f"{n_rows:,}", f"{width:,}" + (", sparse" if ones else ""), f"{n_real:,}"]
        with threadpool_limits(1):
            print(f"| {' | '.join(shape + measure(*case))} |", flush=True)


if __name__ == "__main__":
    main()
