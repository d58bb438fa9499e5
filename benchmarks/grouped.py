"""Grouped studies against mixed models, and how often the population's intervals are right.

    python -m benchmarks.grouped --data FOLDER

The folder holds grouped/NAME.csv.gz, each with the columns group and label, and grouped/peers.csv
with the mixed models' log loss on the same splits. docs/groups.md says where they come from.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpplc
from benchmarks.tables import geometric_mean, log_loss
from dpplc.sampling.rhat_ess import rhat

TEST_SHARE = 0.3
MIXED_MODELS = ("random_intercept", "random_slopes")
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "random effects": {"random_intercept": True, "random_slopes": True},
}
# Sites, patients, and the standard deviation of the treatment's effect between sites.
TRIALS = ((4, 600, 0.0), (12, 1200, 0.25), (40, 1200, 0.1))


def measure(table: pd.DataFrame, options: dict[str, Any], seed: int) -> dict[str, float]:
    is_test = np.random.default_rng(0).random(len(table)) < TEST_SHARE
    test, started = table[is_test], time.process_time()
    model = dpplc.fit(
        table[~is_test], "label", group_column="group", random_state=seed, n_jobs=1, **options
    )
    seconds, checks = time.process_time() - started, pd.DataFrame(model.diagnostics().checks)
    effects = model.to_arviz().posterior["effect"].to_numpy()
    return {
        "log loss": log_loss(model.predict_proba(test), test["label"].to_numpy()),
        "compact": log_loss(model.compact().predict_proba(test), test["label"].to_numpy()),
        "pieces": len(model.pieces()),
        "K": model.posteriors[0].n_pieces.mean(),
        "worst R-hat": checks["rhat"].max(),
        "of effects": max(map(rhat, np.moveaxis(effects, 2, 0))),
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


def trials(n_sites: int, n_rows: int, spread: float, n_runs: int) -> Iterator[tuple[bool, float]]:
    """Yield whether the treatment's 90% interval holds the sites' true average, and the error."""
    for seed in range(n_runs):
        rng = np.random.default_rng([n_sites, seed])
        site = rng.choice(n_sites, n_rows, p=rng.dirichlet(np.full(n_sites, 2.0)))
        treated, others = rng.integers(2, size=n_rows), rng.standard_normal((n_rows, 3))
        effect, baseline = rng.normal(-0.4, spread, n_sites), rng.normal(-0.8, 0.4, n_sites)
        margins = baseline[site] + effect[site] * treated + others @ [0.3, 0, 0]
        model = dpplc.fit(
            np.column_stack([treated, others]),
            margins + rng.standard_normal(n_rows) > 0,
            group_ids=site,
            random_intercept=True,
            n_warmup=40,
            n_draws=300,
            n_chains=1,
            random_state=seed,
        )
        found, truth = model.effects(), effect[site].mean()
        yield found.lower[0] <= truth <= found.upper[0], found.mean[0] - truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5, help="fits of each table")
    parser.add_argument("--trials", type=int, default=400, help="simulated trials of each design")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dpplc.UnseenWarning)
    if arguments.seeds:
        compare(arguments.data / "grouped", arguments.seeds)
    print("| Sites | Patients | Spread of the effect | Covered | Mean error |\n" + "|---" * 5 + "|")
    for design in TRIALS if arguments.trials else ():
        covered, error = np.mean(list(trials(*design, arguments.trials)), axis=0)
        print("| {} | {:,} | {} |".format(*design), f"{covered:.1%} | {error:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
