"""Grouped studies against mixed models, and how often the population's intervals are right.

    python -m benchmarks.grouped --data FOLDER

The folder holds grouped/NAME.csv.gz, each with the columns group and label, and grouped/peers.csv
with the mixed models' log loss on the same splits. In clustered/, tables also have the column
split, and peers.csv has GPBoost's log loss. If GPBoost is installed, it is also run here, since
times compare only within one run. docs/measurements.md says where the tables come from.
"""

import argparse
import time
import warnings
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpplc
from benchmarks.tables import geometric_mean, log_loss

TEST_SHARE = 0.3
MIXED_MODELS = ("random_intercept", "random_slopes")
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "random effects": {"random_intercept": True, "random_slopes": True},
}
DESIGNS = (6, 200), (20, 100), (100, 40)  # sites, and rows a site
SLOPE, SPREAD = 0.5, 0.4  # the population's slope, and how far slopes and intercepts vary


def timed_fit(table: pd.DataFrame, options: dict[str, Any], seed: int) -> tuple[dpplc.Model, float]:
    started = time.process_time()
    model = dpplc.fit(table, "label", group_column="group", random_state=seed, n_jobs=1, **options)
    return model, time.process_time() - started


def measure(table: pd.DataFrame, options: dict[str, Any], seed: int) -> dict[str, float]:
    is_test = np.random.default_rng(0).random(len(table)) < TEST_SHARE
    test, (model, seconds) = table[is_test], timed_fit(table[~is_test], options, seed)
    checks = pd.DataFrame(model.diagnostics().checks).query("parse == 0")
    return {
        "log loss": log_loss(model.predict_proba(test), test["label"].to_numpy()),
        "compact": log_loss(model.compact().predict_proba(test), test["label"].to_numpy()),
        "pieces": len(model.pieces()),
        "K": model.posteriors[0].n_pieces.mean(),
        "worst R-hat": checks["rhat"].max(),
        "of effects": checks["rhat"][checks["quantity"].str.startswith("effect")].max(),
        "seconds": seconds,
    }


def compare(folder: Path, n_seeds: int) -> None:
    peers = pd.read_csv(folder / "peers.csv")
    mixed = peers[peers["peer"].isin(MIXED_MODELS)].groupby("data", sort=False)["log_loss"].min()
    for kind, options in OPTIONS.items():
        medians = {}
        for name in mixed.index:
            table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
            runs = [measure(table, options, seed) for seed in range(n_seeds)]
            medians[name] = pd.DataFrame(runs).median()
        found = pd.DataFrame(medians).T
        found.insert(1, "to mixed", found["log loss"] / mixed)
        found["compact"] /= found["log loss"]
        ratios = geometric_mean(found[["to mixed", "compact"]])
        print(
            f"{kind}\n{found.round(3).to_string()}\nGeometric means: {ratios.round(3).to_dict()}\n"
        )


def gpboost_seconds(train: pd.DataFrame) -> float:
    """Time trees with random intercepts, stopped early on 15% of the rows."""
    import gpboost

    X = pd.get_dummies(train.drop(columns=["group", "label"])).to_numpy(float)
    groups, y = pd.factorize(train["group"])[0], train["label"].to_numpy()
    held, started = np.random.default_rng(0).random(len(X)) < 0.15, time.process_time()
    effects = gpboost.GPModel("bernoulli_probit", groups[~held], num_parallel_threads=1)
    effects.set_prediction_data(group_data_pred=groups[held])
    rows = gpboost.Dataset(X[~held], y[~held])
    gpboost.train(
        {"learning_rate": 0.1, "verbose": -1, "num_threads": 1},
        rows,
        1000,
        gp_model=effects,
        valid_sets=gpboost.Dataset(X[held], y[held], reference=rows),
        early_stopping_rounds=20,
        verbose_eval=False,
    )
    return time.process_time() - started


def compare_clustered(folder: Path, n_seeds: int) -> None:
    peers = pd.read_csv(folder / "peers.csv").query("peer == 'gpboost'").set_index("data")
    medians = {}
    for name in peers.index:
        table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
        parts, runs = dict(tuple(table.groupby(table.pop("split")))), []
        for seed in range(n_seeds):
            model, seconds = timed_fit(parts["train"], {}, seed)
            losses = {
                kind: log_loss(model.predict_proba(parts[kind]), parts[kind]["label"].to_numpy())
                for kind in ("seen", "unseen")
            }
            runs.append(losses | {"seconds": seconds, "converged": model.effects().converged})
        medians[name] = pd.DataFrame(runs).astype(float).median()
        if find_spec("gpboost"):
            medians[name]["GPBoost's seconds"] = gpboost_seconds(parts["train"])
    found = pd.DataFrame(medians).T
    ratios = (found / peers)[["seen", "unseen"]]
    print(found.join(ratios, rsuffix=" to GPBoost").round(3).to_string())
    print(f"Geometric means: {geometric_mean(ratios).round(3).to_dict()}\n")


def study(n_sites: int, n_rows: int, is_curved: bool, seed: int) -> tuple[bool, float]:
    """Return whether the dose's 90% interval holds the population's slope, and the error."""
    rng, site = np.random.default_rng([n_sites, seed]), np.repeat(np.arange(n_sites), n_rows)
    intercepts, slopes = rng.normal([[0], [SLOPE]], SPREAD, (2, n_sites))
    age, dose, noise = rng.standard_normal((3, len(site)))
    bend = is_curved * (age**2 - 1)
    dose += 0.5 * bend
    y = intercepts[site] + slopes[site] * dose - 0.5 * bend + noise > 0
    table = {"dose": dose, "age": age} if is_curved else {"dose": dose}
    short = {"n_warmup": 50, "n_draws": 200, "n_chains": 1, "n_jobs": 1, "random_state": seed}
    found = dpplc.fit(table, y, group_ids=site, **OPTIONS["random effects"] | short).effects()
    return found.lower[0] <= SLOPE <= found.upper[0], found.mean[0] - SLOPE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3, help="fits of each table")
    parser.add_argument("--studies", type=int, default=400, help="simulations of each design")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dpplc.UnseenWarning)
    if arguments.seeds:
        compare(arguments.data / "grouped", arguments.seeds)
        compare_clustered(arguments.data / "clustered", arguments.seeds)
    print("| Sites | Rows a site | Curved confounder | Covered | Mean error |\n" + "|---" * 5 + "|")
    for is_curved, design in product((False, True), DESIGNS if arguments.studies else ()):
        runs = [study(*design, is_curved, seed) for seed in range(arguments.studies)]
        covered, error = np.mean(runs, axis=0)
        print(
            "| {} | {} |".format(*design),
            f"{is_curved} | {covered:.1%} | {error:+.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
