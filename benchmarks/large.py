"""Log loss and time on large real tables: in memory, under a memory limit and on Dask.

    python -m benchmarks.large --data FOLDER/large

Each is also given as a ratio to that of early-stopped LightGBM, in the same run. Times are CPU
seconds on one thread, so there is none for Dask. docs/development/benchmarks.md has the method.
"""

import argparse
import pickle
import time
import warnings
from functools import partial
from pathlib import Path

import dask.dataframe

import dpplc
from benchmarks.peers import Split, measure, splits
from benchmarks.scaling import cluster_of
from benchmarks.tables import log_loss, table_names

LIMIT = "500MB"
PARTITIONS = 4


def report(table: str, split: Split) -> None:
    X, X_test, y, y_test = split
    peer, fit = measure("lightgbm", split), partial(dpplc.fit, n_jobs=1, random_state=0)
    print(f"| {table} | LightGBM | {peer['log loss']:.4f} | | {peer['fit s']:.1f} | | |")

    def line(place: str, model: dpplc.Model, seconds: float | None) -> None:
        loss = log_loss(model.predict_proba(X_test), y_test)
        times = " | " if seconds is None else f"{seconds:.1f} | {seconds / peer['fit s']:.2f}×"
        figures = f"{loss:.4f} | {loss / peer['log loss']:.3f}× | {times}"
        print(f"| | {place} | {figures} | {len(pickle.dumps(model)) / 1e6:.0f} |", flush=True)

    for place, limit in (("dpplc", None), (f"under {LIMIT}", LIMIT)):
        started = time.process_time()
        model = fit(X, y, memory_limit=limit)
        line(place, model, time.process_time() - started)
    with cluster_of(1):
        rows = dask.dataframe.from_pandas(X.assign(label=y), npartitions=PARTITIONS)
        line("on Dask", fit(rows, "label"), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--tables", nargs="+", help="these tables only")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Table | Fit | Log loss | To LightGBM | Seconds | To LightGBM | Model, MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for table in arguments.tables or table_names(arguments.data):
        report(table, next(splits(arguments.data, table, None)))


if __name__ == "__main__":
    main()
