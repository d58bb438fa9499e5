"""Error, log loss and time of dpplc beside other classifiers, each on one thread.

    python -m benchmarks.peers --data FOLDER/real
    python -m benchmarks.peers --data FOLDER/suite --models dpplc boosting

The folder holds NAME.train.csv.gz and NAME.test.csv.gz for each table, with the target in the
column `label`. docs/development/benchmarks.md has the method.
"""

import argparse
import pickle
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import dpplc
from benchmarks.tables import geometric_mean, log_loss, read, table_names

N_SPLITS = 20
HELD_OUT = 0.15
LEAST_SECONDS = 0.5
MOST_BOOSTED_LEVELS = 255  # scikit-learn's limit

Split = tuple[pd.DataFrame, pd.DataFrame, np.ndarray, np.ndarray]  # X and X_test, then their labels
Predict = Callable[[pd.DataFrame], np.ndarray]


def categories(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def fit_dpplc(X: pd.DataFrame, y: np.ndarray, **options: Any) -> Predict:
    return partial(dpplc.fit(X, y, n_jobs=1, random_state=0, **options).predict_proba, n_jobs=1)


def fit_catboost(X: pd.DataFrame, y: np.ndarray) -> Predict:
    def coded(rows: pd.DataFrame) -> pd.DataFrame:  # it refuses gaps in categories
        return rows.assign(**{name: rows[name].cat.codes for name in categories(X)})

    size = {"iterations": 250} if len(y) >= 60_000 else {}
    model = CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False, **size)
    model.fit(coded(X), y, cat_features=categories(X))
    return lambda rows: model.predict_proba(coded(rows), thread_count=1)


def fit_lightgbm(X: pd.DataFrame, y: np.ndarray) -> Predict:
    X, X_stop, y, y_stop = train_test_split(X, y, test_size=HELD_OUT, stratify=y, random_state=0)
    model = LGBMClassifier(learning_rate=0.05, n_estimators=3000, n_jobs=1, verbose=-1)
    model.fit(X, y, eval_set=[(X_stop, y_stop)], callbacks=[early_stopping(50, verbose=False)])
    return model.predict_proba


def fit_boosting(X: pd.DataFrame, y: np.ndarray) -> Predict:
    large = [name for name in categories(X) if len(X[name].cat.categories) > MOST_BOOSTED_LEVELS]

    def coded(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{name: rows[name].cat.codes for name in large})

    model = HistGradientBoostingClassifier(random_state=0).fit(coded(X), y)
    return lambda rows: model.predict_proba(coded(rows))


def fit_logistic(X: pd.DataFrame, y: np.ndarray) -> Predict:
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    search = GridSearchCV(
        LogisticRegression(max_iter=300),
        {"C": [0.01, 0.1, 1, 10]},
        scoring="neg_log_loss",
        cv=ShuffleSplit(1, test_size=HELD_OUT, random_state=0),
    )
    return make_pipeline(columns, search).fit(X, y).predict_proba


def fit_ebm(X: pd.DataFrame, y: np.ndarray) -> Predict:
    from interpret.glassbox import ExplainableBoostingClassifier

    return (
        ExplainableBoostingClassifier(outer_bags=2, n_jobs=1, random_state=0)
        .fit(X, y)
        .predict_proba
    )


MODELS: dict[str, Callable[[pd.DataFrame, np.ndarray], Predict]] = {
    "dpplc": fit_dpplc,
    "catboost": fit_catboost,
    "lightgbm": fit_lightgbm,
    "boosting": fit_boosting,
    "logistic": fit_logistic,
    "ebm": fit_ebm,
    "dpplc-scorecard": partial(fit_dpplc, parser="scorecard"),
    "dpplc-one-parse": partial(fit_dpplc, n_parses=1),
    "dpplc-separable": partial(fit_dpplc, parser="separable"),
}


def saving_time(predict: Any) -> float:
    """Return what dpplc takes to save a model that has done nothing else. Others save for free."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        predict.func.__self__.save(Path(folder) / "model.dpplc")
        return time.process_time() - started


def measure(name: str, split: Split) -> dict[str, float]:
    """Fit and score one model."""
    X, X_test, y, y_test = split
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        predict = MODELS[name](X, y)
        fitted = time.process_time()
        saving = saving_time(predict) if name.startswith("dpplc") else 0
        saved = time.process_time()
        probabilities = predict(X_test)
        finished = time.process_time()
    return {
        "error %": 100 * np.mean(probabilities.argmax(axis=1) != y_test),
        "log loss": log_loss(probabilities, y_test),
        "fit s": fitted - started,
        "predict s": finished - saved,
        "and save s": fitted - started + saving,
    }


def splits(folder: Path, table: str, n_rows: int | None) -> Iterator[Split]:
    """Yield the table's own split, or random ones with ``n_rows`` training rows.

    Every model gets the same frames, with text as pandas' categories.
    """
    (X, y), (X_test, y_test) = (read(folder, table, part) for part in ("train", "test"))
    rows = pd.concat([X, X_test], ignore_index=True)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude=["number", "bool"]), "category"))
    codes = np.unique(np.concatenate([y, y_test]), return_inverse=True)[1]
    if n_rows is None:
        yield rows[: len(y)], rows[len(y) :], codes[: len(y)], codes[len(y) :]
        return
    for seed in range(N_SPLITS):
        yield train_test_split(rows, codes, train_size=n_rows, random_state=seed)


def run(folder: Path, tables: list[str], models: list[str], n_rows: int | None) -> pd.DataFrame:
    """Print each result as it comes, and return them all."""
    rows = []
    print(f"{'':<36}{'error %':>10}{'log loss':>10}{'fit s':>10}{'predict s':>10}{'and save':>10}")
    for model in models:  # so that no table pays for the imports
        X, _, y, _ = next(splits(folder, tables[0], 200))
        alternating = np.arange(len(y)) % 2  # so few rows may lack a class
        measure(model, (X, X, alternating, alternating))
    for table in tables:
        own = list(splits(folder, table, n_rows))
        for model in models:
            means = pd.DataFrame([measure(model, split) for split in own]).mean()
            figures = "{:>10.2f}{:>10.4f}{:>10.2f}{:>10.3f}{:>10.2f}".format(*means)
            print(f"{table:<20}{model:<16}{figures}", flush=True)
            rows.append({"table": table, "model": model, "binary": own[0][2].max() == 1, **means})
    return pd.DataFrame(rows)


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Return dpplc's figures as ratios to each other model's."""
    summary = {}
    for column in ("error %", "log loss", "fit s", "predict s", "and save s"):
        values = results.pivot(index=["binary", "table"], columns="model", values=column)
        ours, others = values["dpplc"], values.drop(columns="dpplc")
        ratios = others.rdiv(ours, axis=0)
        summary[column, "geometric mean"] = geometric_mean(ratios)
        summary[column, "worst"] = ratios.max()
        if column == "fit s" and results["binary"].any():
            summary[column, "sum over binary tables"] = ours[True].sum() / others.loc[True].sum()
    return pd.DataFrame(summary).T


def inspect(folder: Path, tables: list[str]) -> None:
    """Print what dpplc chose, its file's size, and what explaining and scoring cost."""
    heads = ("terms", "parses", "J", "K", "MB", "explain", "one row", "table")
    print(f"{'':<20}", *(f"{head:>9}" for head in heads))
    for table in tables:
        X, X_test, y, _ = next(splits(folder, table, None))
        model, peer = dpplc.fit(X, y, random_state=0), fit_lightgbm(X, y)
        row, booster = X_test[:1].to_dict("records")[0], peer.__self__.booster_
        codes = {name: X_test[name].cat.codes for name in categories(X)}
        encoded = X_test.assign(**codes)[:1].to_numpy(float)
        predicting = seconds(partial(model.predict_proba, X_test, n_jobs=1))
        figures = (
            0 if model._state.terms is None else len(model._state.terms.sources),
            len(model._state.members[0]),
            *np.mean([(len(p.group_sizes), p.n_pieces.mean()) for p in model.posteriors], axis=0),
            len(pickle.dumps(model)) / 1e6,
            seconds(partial(model.explain, X_test)) / predicting,
            seconds(partial(model.predict_proba, row), 200)
            / seconds(partial(booster.predict, encoded, num_threads=1), 200),
            predicting / seconds(partial(peer, X_test)),
        )
        print(f"{table:<20}", *(f"{value:>9.2f}" for value in figures), flush=True)
    print("explain is a multiple of predict_proba; one row and table, of LightGBM's time.")


def seconds(call: Callable[[], Any], number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=3))


def two_threads(folder: Path, tables: list[str]) -> None:
    """Print what a second thread gains, in the fits that take half a second or more."""
    gains = {}
    for table in tables:
        X, _, y, _ = next(splits(folder, table, None))
        best = {1: np.inf, 2: np.inf}
        for n_jobs in (1, 2) * 3:
            if best[1] >= LEAST_SECONDS:
                fit = partial(dpplc.fit, X, y, n_jobs=n_jobs, random_state=0)
                best[n_jobs] = min(best[n_jobs], timeit.timeit(fit, number=1))
        if best[1] >= LEAST_SECONDS:
            gains[table] = best[1] / best[2]
            print(f"{table:<20}{best[1]:>8.2f} s{gains[table]:>8.2f}x", flush=True)
    print(f"geometric mean: {geometric_mean(pd.Series(gains)):.2f}x" if gains else "None does.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--tables", nargs="+", help="these tables only")
    parser.add_argument("--without", nargs="+", default=[], help="all tables but these")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:4])
    parser.add_argument(
        "--rows", type=int, help=f"average {N_SPLITS} random splits with this many training rows"
    )
    parser.add_argument("--inspect", action="store_true", help=inspect.__doc__)
    parser.add_argument("--threads", action="store_true", help=two_threads.__doc__)
    arguments = parser.parse_args()
    found = table_names(arguments.data)
    if missing := sorted(set(arguments.tables or found or ["NAME"]) - set(found)):
        parser.error(f"{arguments.data} has no {missing[0]}.train.csv.gz")
    tables = [name for name in arguments.tables or found if name not in arguments.without]
    if arguments.inspect or arguments.threads:
        with warnings.catch_warnings(action="ignore"):
            (inspect if arguments.inspect else two_threads)(arguments.data, tables)
        return
    results = run(arguments.data, tables, arguments.models, arguments.rows)
    if "dpplc" in arguments.models and len(arguments.models) > 1:
        print("\ndpplc, as a ratio to each:")
        print(summarise(results).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
