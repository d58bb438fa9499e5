"""What dpplc costs as a dependency: its public truncated normal, and its import.

python benchmarks/embedding.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit

import numpy as np
from scipy.stats import truncnorm

from dpplc import capi

N_DRAWS = 100_000
N_IMPORTS = 21

# Lists the parts of NumPy and SciPy that dpplc's public names load.
PARTS = """
import sys
from dpplc import *
print(*(name for name in sys.modules if name.partition(".")[0] in ("numpy", "scipy")
        and name.count(".") < 2 and "._" not in name))
"""
TIMED_IMPORT = """
import importlib, sys, time
start = time.perf_counter()
for name in sys.argv[1:]:
    importlib.import_module(name)
middle = time.perf_counter()
import dpplc
end = time.perf_counter()
from dpplc import *
print(middle - start, end - middle, time.perf_counter() - middle)
"""


def python(cache: str, script: str, *arguments: str) -> list[str]:
    """Run a new process that keeps compiled bytecode, as an installed package does."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, env=environment, text=True).split()


def truncated_normals(spread: float) -> tuple[float, float]:
    """Return SciPy's and dpplc's nanoseconds a draw, each draw with its own mean and sign."""
    rng = np.random.default_rng(0)
    means, positive = rng.normal(0, spread, N_DRAWS), rng.random(N_DRAWS) < 0.5
    low, high = np.where(positive, -means, -np.inf), np.where(positive, np.inf, -means)
    calls = (
        lambda: truncnorm.rvs(low, high, loc=means, random_state=rng),
        lambda: capi.truncated_normal(means, positive, random_state=rng),
    )
    theirs, ours = (min(timeit.repeat(call, number=1, repeat=30)) / N_DRAWS * 1e9 for call in calls)
    return theirs, ours


def imports() -> list[float]:
    """Return the median milliseconds for NumPy's and SciPy's parts, dpplc, and all its names."""
    with tempfile.TemporaryDirectory() as cache:
        parts = python(cache, PARTS)
        printed = [python(cache, TIMED_IMPORT, *parts) for _ in range(N_IMPORTS)]
    return [1e3 * statistics.median(map(float, times)) for times in zip(*printed, strict=True)]


def main() -> None:
    print("| Means | `truncnorm.rvs`, ns a draw | `capi.truncated_normal` | Ratio |")
    print("|---|---|---|---|")
    for spread in (1, 2, 10):
        theirs, ours = truncated_normals(spread)
        print(f"| N(0, {spread}²) | {theirs:.0f} | {ours:.1f} | {theirs / ours:.0f}× |")
    base, *added = imports()
    print(f"\n| Statement | ms | Share of NumPy's and SciPy's {base:.0f} ms |\n|---|---|---|")
    for statement, cost in zip(("import dpplc", "from dpplc import *"), added, strict=True):
        print(f"| `{statement}` | {cost:.1f} | {cost / base:.0%} |")


if __name__ == "__main__":
    main()
