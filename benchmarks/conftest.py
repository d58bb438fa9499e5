"""Collects the timings of speed.py, and prints them as ratios."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pytest

Measure = Callable[..., None]
COLUMNS = ("python", "numpy", "portable", "avx2", "avx512")
_seconds: dict[str, dict[str, float]] = defaultdict(dict)


@pytest.fixture
def measure(benchmark: Any) -> Measure:
    """Time ``run``, and record the median time for each of the ``count`` units that it does."""

    def record(work: str, way: str, run: Callable[[], object], count: int = 1) -> None:
        benchmark.group = work
        benchmark(run)
        _seconds[work][way] = benchmark.stats["median"] / count

    return record


def _ratios(times: dict[str, float], way: str) -> str:
    if way not in times:
        return "–"
    return " / ".join(f"{times[peer] / times[way]:,.1f}×" for peer in ("numpy", "python"))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    write = terminalreporter.write_line
    write("\nEach compiled path's speed, as a multiple of NumPy's / of plain Python's.\n")
    write("| Work | Python, ns | NumPy, ns | Fastest path, ns | Portable | AVX2 | AVX-512 |")
    write("|---" * 7 + "|")
    for work, times in _seconds.items():
        if {"numpy", "python"} <= times.keys():
            fastest = min(times[way] for way in COLUMNS[2:] if way in times)
            shown = (times["python"], times["numpy"], fastest)
            cells = [f"{1e9 * t:,.1f}" for t in shown] + [
                _ratios(times, way) for way in COLUMNS[2:]
            ]
            write(f"| {work} | {' | '.join(cells)} |")
    for work, times in _seconds.items():
        if {"1", "2"} <= times.keys():
            write(f"\n{work}: two threads are {times['1'] / times['2']:.2f}× as fast as one.")
        if "read" in times:
            write(f"\n{work}: only reading the rows takes {1e9 * times['read']:.1f} ns.")
