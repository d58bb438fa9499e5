"""Time and peak memory of a whole fit against rows, columns, levels, classes, groups and workers.

    python -m benchmarks.scaling [SERIES ...] [--full] [--parses N] [--plot FILE]

Each fit runs in a new process, so that its peak memory is its own. Linux only.
"""

import argparse
import multiprocessing
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpplc

ROWS_A_GROUP = 20
PARTITIONS = 8
TEST_ROWS = 100_000


@dataclass(frozen=True)
class Case:
    """One fit. ``workers`` are threads or processes.

    ``place`` is "memory", "disk" or "Dask"; or "LightGBM", for its 100 default trees in memory.
    """

    rows: int
    columns: int = 20
    groups: int = 0
    place: str = "memory"
    workers: int = 1
    memory_limit: int | None = None
    levels: int = 0  # of one more column, a category
    classes: int = 2


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float
    log_loss: float


def cases(full: bool) -> dict[str, list[Case]]:
    """Return each series of fits: at full size, or at a tenth of it."""
    unit = 1_000_000 if full else 100_000
    return {
        "rows": [Case(unit // 10), Case(unit), Case(10 * unit)],
        "columns": [Case(unit // 2, columns) for columns in (10, 20, 40, 80)],
        "levels": [Case(unit, levels=n) for n in (unit // 500, unit // 50, unit // 5)],
        "classes": [Case(20_000, classes=n) for n in (10, 100, 1000)[: 2 + full]],
        "groups": [Case(ROWS_A_GROUP * n, 10, n) for n in (unit // 1000, unit // 100, unit // 10)],
        "workers": [Case(unit, place=p, workers=n) for p in ("memory", "Dask") for n in (1, 2)],
        "disk": [Case(unit), Case(unit, place="disk", memory_limit=160_000_000)],
        "peer": [Case(unit), Case(unit, place="LightGBM")],
    }


def make_rows(case: Case, n_rows: int, seed: int) -> tuple[Any, np.ndarray, Any]:
    """Return rows of three planted pieces, chosen by the group or else by the first column."""
    weights = np.random.default_rng(0).normal(0, 2 / case.columns**0.5, (case.columns, 3))
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, case.columns))
    if case.classes > 2:  # blobs, whose true model is a softmax
        y = generator.permutation(n_rows) % case.classes
        return (
            X + np.random.default_rng(0).normal(0, 0.85, (case.classes, case.columns))[y],
            y,
            None,
        )
    ids = generator.permutation(n_rows) % case.groups if case.groups else None
    piece = np.digitize(X[:, 0], [-0.5, 0.5]) if ids is None else ids % 3
    margins = (X @ weights)[np.arange(n_rows), piece]
    if case.levels:
        codes = generator.integers(case.levels, size=n_rows)
        margins += np.random.default_rng(0).normal(0, 0.5, case.levels)[codes]
        X = pd.DataFrame(X).add_prefix("x").assign(level=pd.Categorical(codes))
    return X, margins > generator.standard_normal(n_rows), ids


def memory(key: str) -> float:
    """Return one of this process's figures from the kernel, in megabytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def reset_peak() -> float:
    """Start the peak afresh from the present size, and return that."""
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


@contextmanager
def cluster_of(n_workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", **quiet)
    with cluster, Client(cluster, direct_to_workers=True) as client:
        yield client


def on_cluster(client: Any, *arrays: np.ndarray) -> list[Any]:
    """Return the arrays as Dask arrays whose partitions are already on the workers."""
    import dask.array

    def spread(array: np.ndarray) -> Any:
        parts = np.array_split(array, PARTITIONS)
        pairs = zip(client.scatter(parts), parts, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(f, p.shape, p.dtype) for f, p in pairs]
        )

    return [spread(array) for array in arrays]


def measure(case: Case, n_parses: int | None) -> Result:
    """Fit once. The peak is the whole process's on disk, and otherwise that beyond the input."""
    warnings.simplefilter("ignore")
    X, y, ids = make_rows(case, case.rows, seed=1)
    with ExitStack() as stack:
        if case.place == "Dask":
            X, y = on_cluster(stack.enter_context(cluster_of(case.workers)), X, y)
        if case.place == "disk":
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "X.npy"
            np.save(path, X)
            X = np.load(path, mmap_mode="r")
        options = {
            "n_parses": n_parses or "auto",
            "n_jobs": case.workers,
            "memory_limit": case.memory_limit,
        }
        fit = partial(dpplc.fit, group_ids=ids, random_state=0, **options)
        if case.place == "LightGBM":
            from lightgbm import LGBMClassifier

            fit = LGBMClassifier(n_jobs=case.workers, verbose=-1).fit
        elif case.place != "disk":
            dpplc.fit(*make_rows(Case(0), 200, seed=0)[:2]).compact()  # so that no import is timed
        # One thread's CPU time is its time on an idle machine.
        clock = (
            time.process_time if case.workers == 1 and case.place != "Dask" else time.perf_counter
        )
        held, start = reset_peak(), clock()
        model = fit(X, y)
        if ids is None and case.place != "LightGBM":
            model.compact()
        seconds, peak = clock() - start, memory("VmHWM")
    X, y, ids = make_rows(case, TEST_ROWS // (1 + case.classes // 50), seed=2)
    chances = model.predict_proba(X) if ids is None else model.predict_proba(X, ids)
    log_loss = -np.log(chances[np.arange(len(y)), y.astype(int)]).mean()
    return Result(seconds, peak - held * (case.place != "disk"), log_loss)


@cache
def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process; only once, if two series share a case."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_series(name: str, series: list[Case], n_parses: int) -> list[Result]:
    sizes = "Rows | Columns | Groups | Levels | Classes | Workers"
    print(f"\n| {name} | {sizes} | Seconds | Peak MB | Log loss |")
    print("|---" + "|--:" * 9 + "|")
    results = []
    for case in series:
        results.append(result := apart(measure, case, n_parses))
        groups = f"{case.groups:,}" if case.groups else "parsed"
        print(
            f"| {case.place} | {case.rows:,} | {case.columns} | {groups} | {case.levels:,} "
            f"| {case.classes} | {case.workers} "
            f"| {result.seconds:.1f} | {result.megabytes:,.0f} | {result.log_loss:.4f} |",
            flush=True,
        )
    return results


def plot(measured: dict[str, list[tuple[Case, Result]]], path: Path) -> None:
    """Draw time above memory, with a column for each series that varies a number."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    names = [name for name in measured if hasattr(Case(0), name)]
    figure = Figure(figsize=(2.8 * len(names), 5), layout="constrained")
    grid = figure.subplots(2, len(names), sharex="col", sharey="row", squeeze=False)
    for column, name in zip(grid.T, names, strict=True):
        for ax, quantity in zip(column, ("seconds", "megabytes"), strict=True):
            for place in dict.fromkeys(case.place for case, _ in measured[name]):
                points = [
                    (getattr(c, name), getattr(r, quantity))
                    for c, r in measured[name]
                    if c.place == place
                ]
                ax.loglog(*zip(*points, strict=True), "o-", label=place)
            ticks = sorted({getattr(case, name) for case, _ in measured[name]})
            ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            ax.set_xticks([], minor=True)
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:,g}")
            ax.yaxis.set_minor_formatter("")
            ax.margins(x=0.15)
            ax.grid(alpha=0.3)
        column[1].set_xlabel(name)
        if name == "workers":
            column[0].legend(["threads", "Dask processes"], frameon=False)
            column[1].legend(["threads", "Dask client"], frameon=False)
    grid[0, 0].set_ylabel("seconds")
    grid[1, 0].set_ylabel("peak MB beyond the input")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("series", nargs="*", help=f"of {', '.join(cases(False))}")
    parser.add_argument("--full", action="store_true", help="ten times the rows and groups")
    parser.add_argument("--parses", type=int)
    parser.add_argument("--plot", type=Path, help="the picture to draw")
    arguments = parser.parse_args()
    every = cases(arguments.full)
    if unknown := set(arguments.series) - set(every):
        parser.error(f"unknown series: {', '.join(sorted(unknown))}")
    measured = {}
    for name in arguments.series or every:
        results = print_series(name, every[name], arguments.parses)
        measured[name] = list(zip(every[name], results, strict=True))
    if arguments.plot:
        plot(measured, arguments.plot)


if __name__ == "__main__":
    main()
