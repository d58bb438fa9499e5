"""The speed of reading a CSV file against pandas, and accuracy on two files as published.

    python -m benchmarks.reading [--data FOLDER]

The folder holds raw/adult.data and raw/bank.csv, from the UCI Machine Learning Repository.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import dpplc

FILE_BYTES = 100_000_000
N_COLUMNS = 20
REPEATS = 5
STYLES = {"integers": "%d", "6 digits": "%.6g", "17 digits": "%.17g"}
# For each file: its lines of header, and what pandas must be told in order to read it.
PUBLISHED = {
    "adult.data": (0, {"header": None, "skipinitialspace": True, "na_values": "?"}),
    "bank.csv": (1, {"sep": ";"}),
}


def write_numbers(path: Path, style: str) -> None:
    rows = np.random.default_rng(0).normal(0, 1000, (50_000, N_COLUMNS)).tolist()
    block = "".join(",".join(style % cell for cell in row) + "\n" for row in rows)
    text = block * (FILE_BYTES // len(block) + 1)
    header = ",".join(f"x{index}" for index in range(N_COLUMNS))
    path.write_text(f"{header}\n{text[: text.index(chr(10), FILE_BYTES) + 1]}")


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def compare_speed(folder: Path) -> None:
    print("| 100 MB of | `read_table` | `pandas.read_csv` | Ratio |\n|---|---|---|---|")
    for name, style in STYLES.items():
        write_numbers(path := folder / "numbers.csv", style)
        readers = dpplc.read_table, pd.read_csv
        ours, theirs = np.min([[seconds(r, path) for r in readers] for _ in range(REPEATS)], axis=0)
        print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |", flush=True)


def log_losses(source: Path, folder: Path, seed: int) -> tuple[float, float]:
    """dpplc's and boosting's test log loss, on a random 70/30 split of the file's lines."""
    n_header, dialect = PUBLISHED[source.name]
    lines = [line for line in source.read_text().splitlines(keepends=True) if line.strip()]
    header, rows = lines[:n_header], np.array(lines[n_header:], dtype=object)
    train, test = np.split(
        np.random.default_rng(seed).permutation(len(rows)), [len(rows) * 7 // 10]
    )
    for name, part in {"train": train, "test": test}.items():
        (folder / name).write_text("".join([*header, *rows[part]]))
    ours = dpplc.fit(folder / "train", -1, random_state=seed).predict_proba(folder / "test")

    X = pd.read_csv(source, **dialect).rename(columns=str)
    y = X.pop(X.columns[-1]).to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    boosting = HistGradientBoostingClassifier(categorical_features="from_dtype", random_state=seed)
    theirs = boosting.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
    return log_loss(y[test], ours), log_loss(y[test], theirs)


def compare_accuracy(data: Path, folder: Path, n_splits: int) -> None:
    print("\n| File | dpplc | Boosting | Ratio |\n|---|---|---|---|")
    for name in PUBLISHED:
        losses = [log_losses(data / "raw" / name, folder, seed) for seed in range(n_splits)]
        ours, theirs = np.mean(losses, axis=0)
        print(f"| `{name}` | {ours:.4f} | {theirs:.4f} | {ours / theirs:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with raw/; without it, speed only")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_speed(Path(folder))
        if arguments.data:
            compare_accuracy(arguments.data, Path(folder), arguments.splits)


if __name__ == "__main__":
    main()
