"""Measures the held-out score against a test file, and the cost of values that training lacked.

    python -m benchmarks.unknowns --data FOLDER/real

Each category of the test file is blanked in turn, and given a new value. The cost is the log loss
as a ratio to that of shuffling the category, which also takes away all that it says.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import dpplc
from benchmarks.tables import geometric_mean, log_loss, read, table_names

MAX_ROWS = 6000  # of the test file, for the categories
SHUFFLES = 2


def measure(folder: Path, name: str) -> dict[str, float]:
    """Return the held-out loss over the test file's, and the worst category's two costs."""
    model = dpplc.fit(*read(folder, name, "train"), random_state=0)
    test, labels = read(folder, name, "test")
    truth = np.searchsorted(model.classes, labels)

    def loss(rows: pd.DataFrame) -> float:
        return log_loss(model.predict_proba(rows), truth[: len(rows)])

    holdout = model.holdout()
    assert holdout is not None
    ratio, test, costs = holdout.log_loss / loss(test), test[:MAX_ROWS], []
    for column in test.select_dtypes(exclude=["number", "bool"]):
        orders = (np.random.default_rng(seed).permutation(len(test)) for seed in range(SHUFFLES))
        values = test[column].to_numpy()
        shuffled = np.mean([loss(test.assign(**{column: values[order]})) for order in orders])
        costs.append([loss(test.assign(**{column: value})) / shuffled for value in (None, "new!")])
    blank, new = np.max(costs, axis=0) if costs else (np.nan, np.nan)
    return {"held out to test": ratio, "blank": blank, "new value": new}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    results = pd.DataFrame({name: measure(folder, name) for name in table_names(folder)}).T
    summary = {"geometric mean": geometric_mean(results), "largest": results.max()}
    print(pd.concat([results, pd.DataFrame(summary).T]).round(3).to_string())


if __name__ == "__main__":
    main()
