"""Error, log loss and time of dpplc beside other classifiers, each on one thread.

    python -m benchmarks.peers --data FOLDER

The folder, or its subfolder suite/, holds NAME.train.csv.gz and NAME.test.csv.gz for each table,
with numeric features and the target in the column `label`. docs/accuracy.md has the method.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from lineartree import LinearTreeClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import validate_data
from threadpoolctl import threadpool_limits

import dpplc

FLOOR = 1e-6
TUNING_ROWS = 3000
N_SPLITS = 20
BASELINE = "boosting"

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # X and X_test, then their labels


class LinearTree(LinearTreeClassifier):
    """linear-tree calls a method that scikit-learn has since removed."""

    def _validate_data(self, *args: Any, **kwargs: Any) -> Any:
        if "force_all_finite" in kwargs:
            kwargs["ensure_all_finite"] = kwargs.pop("force_all_finite")
        return validate_data(self, *args, **kwargs)


def fit_svm(X: np.ndarray, y: np.ndarray) -> Any:
    """Search a 3 by 3 grid on some rows, then fit all rows, with Platt scaling."""
    rows = np.random.default_rng(0).permutation(len(y))[:TUNING_ROWS]
    grid = {"C": [1, 10, 100], "gamma": [scale / X.shape[1] for scale in (0.2, 1, 5)]}
    best = GridSearchCV(SVC(), grid, cv=3, refit=False).fit(X[rows], y[rows]).best_params_
    return CalibratedClassifierCV(SVC(**best), cv=5, ensemble=False).fit(X, y)


def fit_linear_tree(X: np.ndarray, y: np.ndarray) -> Any:
    return LinearTree(LogisticRegression(), criterion="crossentropy", max_bins=10).fit(X, y)


fit_dpplc = partial(dpplc.fit, n_jobs=1, random_state=0)
MODELS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "dpplc": fit_dpplc,
    "dpplc-one-parse": partial(fit_dpplc, n_parses=1),
    "dpplc-separable": partial(fit_dpplc, parser="separable"),
    "logistic": lambda X, y: LogisticRegression(max_iter=1000).fit(X, y),
    BASELINE: lambda X, y: HistGradientBoostingClassifier(random_state=0).fit(X, y),
    "lightgbm-linear": lambda X, y: LGBMClassifier(linear_tree=True, n_jobs=1, verbose=-1).fit(
        X, y
    ),
    "linear-tree": fit_linear_tree,
    "rbf-svm": fit_svm,
}


def measure(name: str, split: Split) -> dict[str, float]:
    """Fit and score one model. The peers get standardised features, and dpplc the raw ones."""
    X, X_test, y, y_test = split
    is_ours = name.startswith("dpplc")
    if not is_ours:
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("default" if is_ours else "ignore")
        started = time.process_time()
        model = MODELS[name](X, y)
        fitted = time.process_time()
        probabilities = model.predict_proba(X_test, **({"n_jobs": 1} if is_ours else {}))
        finished = time.process_time()
    truth = np.searchsorted(np.unique(y), y_test)
    return {
        "error %": 100 * np.mean(probabilities.argmax(axis=1) != truth),
        "log loss": -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], FLOOR)).mean(),
        "fit s": fitted - started,
        "predict s": finished - fitted,
    }


def splits(folder: Path, table: str, n_rows: int | None) -> Iterator[Split]:
    """Yield the table's own split, or random ones with ``n_rows`` training rows."""
    parts = [pd.read_csv(folder / f"{table}.{part}.csv.gz") for part in ("train", "test")]
    y, y_test = (part.pop("label").to_numpy() for part in parts)
    X, X_test = (np.ascontiguousarray(part, float) for part in parts)
    if n_rows is None:
        yield X, X_test, y, y_test
        return
    X, y = np.vstack([X, X_test]), np.concatenate([y, y_test])
    for seed in range(N_SPLITS):
        yield train_test_split(X, y, train_size=n_rows, random_state=seed)


def run(folder: Path, tables: list[str], models: list[str], n_rows: int | None) -> pd.DataFrame:
    """Print each result as it comes, and return them all."""
    rows = []
    print(f"{'':<32}{'error %':>10}{'log loss':>10}{'fit s':>10}{'predict s':>10}")
    for table in tables:
        own = list(splits(folder, table, n_rows))
        is_binary = len(np.unique(own[0][2])) == 2
        # linear-tree is compared on two classes only.
        for model in (name for name in models if is_binary or name != "linear-tree"):
            means = pd.DataFrame([measure(model, split) for split in own]).mean()
            figures = "{:>10.2f}{:>10.4f}{:>10.2f}{:>10.3f}".format(*means)
            print(f"{table:<16}{model:<16}{figures}", flush=True)
            rows.append({"table": table, "model": model, "binary": is_binary, **means})
    return pd.DataFrame(rows)


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Return ratios to boosting: geometric means of the scores, and sums of the binary times."""

    def by_model(rows: pd.DataFrame, column: str) -> pd.DataFrame:
        return rows.pivot(index="table", columns="model", values=column)

    summary = {}
    binary = results[results["binary"]]
    scores = [("", results, "error %"), ("", results, "log loss"), ("binary ", binary, "log loss")]
    for prefix, rows, column in scores:
        if len(rows):
            values = by_model(rows, column)
            ratios = values.div(values[BASELINE], axis=0)
            summary[prefix + column.removesuffix(" %")] = np.exp(np.log(ratios).mean(skipna=False))
    for column in ("fit s", "predict s") if len(binary) else ():
        totals = by_model(binary, column).sum()
        summary[f"binary {column.removesuffix(' s')} time"] = totals / totals[BASELINE]
    return pd.DataFrame(summary).reindex(results["model"].unique())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--tables", nargs="+", help="these tables only")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--rows", type=int, help=f"average {N_SPLITS} random splits with this many training rows"
    )
    arguments = parser.parse_args()
    folder = arguments.data / "suite" if (arguments.data / "suite").is_dir() else arguments.data
    found = sorted(
        path.name.removesuffix(".train.csv.gz") for path in folder.glob("*.train.csv.gz")
    )
    if missing := sorted(set(arguments.tables or found or ["NAME"]) - set(found)):
        parser.error(f"{folder} has no {missing[0]}.train.csv.gz")
    results = run(folder, arguments.tables or found, arguments.models, arguments.rows)
    if BASELINE in arguments.models:
        print(f"\nAs a ratio to {BASELINE}:")
        print(summarise(results).to_string(float_format="{:.3f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
