"""How well the compact model recovers planted shapes, and how often intervals cover the truth.

python -m benchmarks.recovery
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.special import ndtr

import dpplc
from tests.support.shapes import plant
from tests.support.sites import Sites

SHAPES = ("line", "wedge", "triangle")
# Groups, rows a group and features.
SITE_SIZES = ((20, 10, 3), (20, 50, 5), (50, 200, 10))
CERTAIN = 0.01  # a row is doubtful if its true probability is further than this from 0 and 1
SLACK = 0.001


def recovery(name: str, seed: int) -> tuple[float, ...]:
    rng = np.random.default_rng(seed)
    shape, units = plant(name, rng), 10 ** rng.uniform(-3, 3, 2)
    X, y = shape.sample(5000, rng)
    compact = dpplc.fit(X * units, y, random_state=seed, n_jobs=1).compact()
    coefs = np.array([piece.coef * units for piece in compact.pieces()])
    excess = shape.excess_error(lambda rows: compact.predict(rows * units, n_jobs=1), rng)
    return len(coefs), shape.worst_cosine(coefs), 100 * excess


def coverage(
    model: dpplc.Model, X: np.ndarray, truth: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, ...]:
    """Return the coverage, exact and with slack; then coverage and width on doubtful rows."""
    lower, upper = (end[:, 1] for end in model.predict_interval(X, 0.9, groups, n_jobs=1))
    covered, doubtful = (lower <= truth) & (truth <= upper), np.abs(truth - 0.5) < 0.5 - CERTAIN
    nearly = (lower - SLACK <= truth) & (truth <= upper + SLACK)
    return covered.mean(), nearly.mean(), covered[doubtful].mean(), (upper - lower)[doubtful].mean()


def given_coverage(sizes: tuple[int, int, int], seed: int) -> tuple[float, ...]:
    rng = np.random.default_rng(seed)
    n_groups, n_rows, n_features = sizes
    sites = Sites.from_prior(n_groups, n_features, rng)
    X, y, groups = sites.sample(n_rows, rng)
    model = dpplc.fit(X, y, group_ids=groups, random_state=seed, n_jobs=1)
    X, _, groups = sites.sample(20, rng)
    return coverage(model, X, sites.probability(X, groups), groups)


def parsed_coverage(name: str, seed: int) -> tuple[float, ...]:
    """Return the coverage of the full model, the compact one and a scorecard."""
    rng = np.random.default_rng(seed)
    probability = _waves if name == "waves" else plant(name, rng).probability
    X, new = rng.uniform(-2, 2, (2, 2000, 2))
    y = rng.random(len(X)) < probability(X)
    full, card = (
        dpplc.fit(X, y, parser=p, random_state=seed, n_jobs=1) for p in ("tree", "scorecard")
    )
    return sum((coverage(m, new, probability(new)) for m in (full, full.compact(), card)), ())


def _waves(X: np.ndarray) -> np.ndarray:
    return ndtr(2 * (X[:, 1] - np.sin(2 * X[:, 0])))


def repeat(run: Callable[[int], tuple[float, ...]], n_runs: int) -> np.ndarray:
    with ThreadPoolExecutor(2) as pool:
        return np.array(list(pool.map(run, range(n_runs))))


def print_shapes(n_runs: int) -> None:
    print("| Shape | Pieces, median | most | Worst cosine | Points over Bayes, mean | worst |")
    print("|---" * 6 + "|")
    for name in SHAPES:
        counts, cosines, excess = repeat(partial(recovery, name), n_runs).T
        print(
            f"| {name} | {np.median(counts):.0f} | {counts.max():.0f} | {cosines.min():.4f} "
            f"| {excess.mean():.2f} | {excess.max():.2f} |"
        )


def print_given(n_runs: int) -> None:
    print("\n| Groups | Rows a group | Features | Coverage |\n" + "|---" * 4 + "|")
    for sizes in SITE_SIZES:
        covered = repeat(partial(given_coverage, sizes), n_runs)[:, 0]
        error = covered.std(ddof=1) / np.sqrt(n_runs)
        print("| {} | {} | {} |".format(*sizes), f"{covered.mean():.1%} ± {error:.1%} |")


def print_parsed(n_runs: int) -> None:
    print(f"\n| Truth | Model | All rows | To within {SLACK} | Doubtful rows | Their width |")
    print("|---" * 6 + "|")
    for name in (*SHAPES, "waves"):
        means = repeat(partial(parsed_coverage, name), n_runs).mean(axis=0).reshape(3, -1)
        for kind, figures in zip(("full", "compact", "scorecard"), means, strict=True):
            print("| {} | {} | {:.0%} | {:.0%} | {:.0%} | {:.2f} |".format(name, kind, *figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    n_runs = parser.parse_args().runs
    print_shapes(n_runs)
    print_given(3 * n_runs)
    print_parsed(n_runs)


if __name__ == "__main__":
    main()
