"""Do chains find planted pieces, from every start, within 500 warm-up sweeps?

    python benchmarks/planted.py [--seeds N]

There are 21 groups, and the pieces have norm 1.8. An error is the mean absolute difference in
co-clustering over all pairs of groups, and each figure is the worst over the seeds.
"""

import argparse
import itertools
import math
import time

import numpy as np
from numpy.typing import NDArray

import dpplc

N_GROUPS = 21
INITS = ("auto", "together", "apart")
# Columns, pieces and rows a group. All but the first and last have the fewest rows promised.
SETTINGS = [
    (50, 3, 400),
    *((d, k, max(60, math.ceil(3.5 * d))) for d in (10, 17, 30, 50, 100) for k in (1, 2, 3, 5)),
    (50, 3, 100),
]


def planted(
    d: int, n_pieces: int, group_size: int, seed: int, n_groups: int = N_GROUPS
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.intp], NDArray[np.intp]]:
    """Return X, y, each row's group, and each group's true piece."""
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((n_pieces, d))
    weights *= 1.8 / np.linalg.norm(weights, axis=1, keepdims=True)
    piece_of, groups = np.arange(n_groups) % n_pieces, np.repeat(np.arange(n_groups), group_size)
    X = rng.standard_normal((len(groups), d))
    margins = np.einsum("ia,ia->i", X, weights[piece_of[groups]])
    return X, margins + rng.standard_normal(len(groups)) > 0, groups, piece_of


def errors(setting: tuple[int, int, int], seed: int) -> list[float]:
    """Return each start's error against the truth, then the largest between two starts."""
    X, y, groups, piece_of = planted(*setting, seed)
    found = [
        dpplc.sample_posterior(
            X, y, groups, init=init, n_warmup=500, n_draws=200, n_jobs=1, random_state=seed
        ).coclustering()
        for init in INITS
    ]
    between = max(np.abs(a - b).mean() for a, b in itertools.combinations(found, 2))
    return [*(np.abs(one - (piece_of[:, None] == piece_of)).mean() for one in found), between]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    n_seeds = parser.parse_args().seeds
    print(f"| d | Pieces | Rows a group | {' | '.join(INITS)} | Between starts | Seconds a chain |")
    print("|---" * 8 + "|")
    for setting in SETTINGS:
        started = time.perf_counter()
        worst = np.max([errors(setting, seed) for seed in range(n_seeds)], axis=0)
        seconds = (time.perf_counter() - started) / (n_seeds * len(INITS))
        cells = [*map(str, setting), *(f"{error:.3f}" for error in worst), f"{seconds:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
