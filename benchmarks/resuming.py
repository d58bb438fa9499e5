"""The work that a killed fit repeats, as a share of the whole fit.

    python -m benchmarks.resuming [ROWS | FILE]

One default fit runs on one thread, and each save of its checkpoint is copied. A kill at any moment
leaves the last of those, so the fit is resumed from the copies that were current at some moments.
The work repeated is the time until the kill plus the resumed fit's, less the unbroken fit's.
Each time is the least of three.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import dpplc
from benchmarks.scaling import Case, make_rows
from dpplc.fitting import checkpoint

MOMENTS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="?", default="1000000", help="or a table with a `label`")
    if (rows := parser.parse_args().rows).isdecimal():
        X, y, _ = make_rows(Case(int(rows)), int(rows), seed=1)
    else:
        X, y = dpplc.read_table(rows), "label"
    dpplc.fit(*make_rows(Case(0), 200, seed=0)[:2]).compact()  # so that no import is timed

    def timed(path: Path) -> float:
        started = time.process_time()
        dpplc.fit(X, y, n_jobs=1, random_state=0, checkpoint=path)
        return time.process_time() - started

    def fastest(path: Path, saved: Path | None) -> float:
        seconds = []
        for _ in range(3):
            path.unlink(missing_ok=True)
            if saved is not None:
                shutil.copy(saved, path)
            seconds.append(timed(path))
        return min(seconds)

    with tempfile.TemporaryDirectory() as name:
        folder, write, saves = Path(name), checkpoint.write_container, {}

        def write_and_copy(path: Path, *content: Any) -> None:
            write(path, *content)
            saves[time.process_time() - start] = shutil.copy(path, folder / str(len(saves)))

        with mock.patch.object(checkpoint, "write_container", write_and_copy):
            start = time.process_time()
            whole = timed(folder / "unbroken")
        least = min(whole, fastest(folder / "again", None))
        print(f"{len(saves)} saves in {least:.1f} s\n\n| Killed at | Repeated |\n|--:|--:|")
        for moment in MOMENTS:
            earlier = [None, *(copy for saved, copy in saves.items() if saved <= moment * whole)]
            rest = fastest(folder / "resumed", earlier[-1]) / least
            print(f"| {moment:.0%} | {moment + rest - 1:.0%} |", flush=True)


if __name__ == "__main__":
    main()
