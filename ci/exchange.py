"""Checks that models saved on one platform open on another, and predict the same there.

python ci/exchange.py save FOLDER      # fits a model of each kind, and saves it with its results
python ci/exchange.py check FOLDER...  # opens those that were saved elsewhere
"""

import argparse
import csv
import warnings
from pathlib import Path

import numpy as np

import dpplc

TOLERANCE = 1e-5
KINDS = {
    "default": {"n_parses": 2},
    "scorecard": {"parser": "scorecard"},
    "groups": {"group_column": "site"},
}


def save(folder: Path) -> None:
    rng, n = np.random.default_rng(0), 300
    a, b, plan, site = *rng.normal(size=(2, n)), rng.integers(3, size=n), rng.integers(6, size=n)
    signal = np.where(plan == 0, a, -a) + np.abs(b) + site % 2 + 0.3 * rng.normal(size=n)
    columns = {
        "a": np.where(rng.random(n) < 0.05, "", a.astype(str)),
        "b": np.exp(b),
        "plan": np.array(["plain", "süß", "全"])[plan],
        "site": np.array(list("uvwxyz"))[site],
        "label": np.array(["low", "middle", "high"])[np.digitize(signal, [0.7, 2])],
    }
    folder.mkdir(parents=True, exist_ok=True)
    with (rows := folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    for kind, options in KINDS.items():
        with warnings.catch_warnings(action="ignore", category=dpplc.ConvergenceWarning):
            model = dpplc.fit(rows, "label", n_draws=20, n_warmup=20, random_state=0, **options)
            model.save(folder / f"{kind}.dpplc")
        np.save(folder / kind, results(model, rows))


def results(model: dpplc.Model, rows: Path) -> np.ndarray:
    table = dpplc.read_table(rows)
    return np.stack([model.predict_proba(table), model.compact().predict_proba(table)])


def check(folder: Path) -> None:
    for kind in KINDS:
        found = results(dpplc.load(folder / f"{kind}.dpplc"), folder / "rows.csv")
        gap = np.abs(found - np.load(folder / f"{kind}.npy")).max()
        print(f"The {kind} model from {folder.name} differs by at most {gap:.0e}.")
        if not gap <= TOLERANCE:
            raise SystemExit(f"That is more than {TOLERANCE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "check"])
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        {"save": save, "check": check}[arguments.action](folder)
