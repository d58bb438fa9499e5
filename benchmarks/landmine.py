"""AUC on the landmine data, by the protocol of Xue, Liao, Carin and Krishnapuram (2007).

    python -m benchmarks.landmine --data FOLDER

The folder holds grouped/landmine.csv.gz, with the columns group, nine features and label.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import dpplc

FOLIATED, BARE = range(1, 11), range(16, 25)
TRAINING_ROWS = (20, 100, 300)
ADAPT_LABELS = 20


@dataclass(frozen=True)
class Fields:
    X: np.ndarray
    y: np.ndarray
    group: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Fields":
        return Fields(self.X[rows], self.y[rows], self.group[rows])

    def pick(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Mark random rows of each group, drawn again until they and the rest hold both classes."""
        picked = np.zeros(len(self.y), bool)
        for group in np.unique(self.group):
            rows = rng.permutation(np.flatnonzero(self.group == group))
            while not (np.ptp(self.y[rows[:n_rows]]) and np.ptp(self.y[rows[n_rows:]])):
                rows = rng.permutation(rows)
            picked[rows[:n_rows]] = True
        return picked

    def fit(self, seed: int) -> dpplc.Model:
        return dpplc.fit(self.X, self.y, group_ids=self.group, random_state=seed, n_jobs=1)

    def auc(self, model: dpplc.Model) -> float:
        """Return the AUC within groups, averaged over them."""
        scores = model.predict_proba(self.X, self.group, n_jobs=1)[:, 1]
        own_rows = (self.group == group for group in np.unique(self.group))
        return float(np.mean([roc_auc_score(self.y[own], scores[own]) for own in own_rows]))


def read(folder: Path) -> Fields:
    table = dpplc.read_table(folder / "grouped" / "landmine.csv.gz")
    X = np.column_stack([table[name] for name in table.names if name not in ("group", "label")])
    fields = Fields(X, table["label"].astype(int), table["group"].astype(int))
    return fields[np.isin(fields.group, [*FOLIATED, *BARE])]


def terrain_share(model: dpplc.Model) -> float:
    """Return the share of groups that have the terrain of most groups in their piece."""
    counts = [np.bincount(np.isin(piece.group_ids, BARE)) for piece in model.pieces()]
    return sum(map(max, counts)) / sum(map(sum, counts))


def known_groups(fields: Fields, n_rows: int, seed: int) -> tuple[float, ...]:
    training = fields.pick(n_rows, np.random.default_rng([n_rows, seed]))
    model = fields[training].fit(seed)
    return fields[~training].auc(model), len(model.pieces()), terrain_share(model)


def new_groups(fields: Fields, seed: int) -> tuple[float, ...]:
    """Hold out two groups of each terrain, and score them as unseen and then adapted."""
    rng = np.random.default_rng(seed)
    held = [rng.choice(terrain, 2, replace=False) for terrain in (FOLIATED, BARE)]
    old, new = fields[~np.isin(fields.group, held)], fields[np.isin(fields.group, held)]
    model = old[old.pick(100, rng)].fit(seed)
    labelled = new.pick(ADAPT_LABELS, rng)
    adapted = model.adapt(new.X[labelled], new.y[labelled], new.group[labelled])
    unseen_auc, adapted_auc = new[~labelled].auc(model), new[~labelled].auc(adapted)
    return unseen_auc, adapted_auc, adapted_auc - unseen_auc


def cells(runs: Iterator[tuple[float, ...]]) -> str:
    """Return each column's mean and its standard error."""
    values = np.array(list(runs))
    errors = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return " | ".join(f"{m:.3f} ± {e:.3f}" for m, e in zip(values.mean(0), errors, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=30)
    arguments = parser.parse_args()
    fields, seeds = read(arguments.data), range(arguments.runs)
    with ThreadPoolExecutor(2) as pool:
        print("| Rows a group | AUC | Pieces | Groups with their terrain |\n|---|---|---|---|")
        for n_rows in TRAINING_ROWS:
            runs = pool.map(partial(known_groups, fields, n_rows), seeds)
            print(f"| {n_rows} | {cells(runs)} |", flush=True)
        print(f"\n| AUC as unseen | After {ADAPT_LABELS} labels | Gain |\n|---|---|---|")
        print(f"| {cells(pool.map(partial(new_groups, fields), seeds))} |")


if __name__ == "__main__":
    main()
