"""How far each sampler is from exact posteriors, given as JSON files.

    python benchmarks/exact.py FOLDER [--long]

Each file has X, y, groups, sigma and concentration, and the exact coclustering, n_pieces_pmf,
mean_weights and sd_weights. "auto" runs 200,000 sweeps. With --long, the other samplers also
run, thinned ever more until their Monte Carlo error is under 0.005, which takes minutes.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import dpplc

N_BATCHES = 40
MOST_ERROR = 0.005


def sample_case(case: dict[str, Any], **options: Any) -> dpplc.Posterior:
    """Draw from a case's posterior, always with the same seed."""
    rows = case["X"], case["y"], case["groups"]
    prior = {"sigma": case["sigma"], "concentration": case["concentration"]}
    return dpplc.sample_posterior(*rows, **prior, random_state=0, **options)


def compare(case: dict[str, Any], posterior: dpplc.Posterior) -> tuple[float, float, float, float]:
    """Return the largest errors in co-clustering, P(K) and means (in sd), and the largest MCSE."""
    (assignments,) = posterior.assignments
    n_draws, n_groups = assignments.shape
    together = (assignments[:, :, None] == assignments[:, None, :]).reshape(n_draws, -1)
    counts = posterior.n_pieces.reshape(-1, 1) == np.arange(1, n_groups + 1)
    means = posterior.group_weights().mean(axis=(0, 1))
    batches = np.hstack([together, counts]).reshape(N_BATCHES, n_draws // N_BATCHES, -1).mean(1)
    return (
        np.abs(together.mean(0) - np.ravel(case["coclustering"])).max(),
        np.abs(counts.mean(0) - case["n_pieces_pmf"]).max(),
        np.abs((means - case["mean_weights"]) / case["sd_weights"]).max(),
        batches.std(0, ddof=1).max() / np.sqrt(N_BATCHES),
    )


def report(path: Path, sampler: str, backend: str) -> None:
    case = json.loads(path.read_text())
    n_draws, thin = 200_000 if backend == "compiled" else 50_000, 1
    while True:
        posterior = sample_case(
            case,
            sampler=sampler,
            backend=backend,
            n_draws=n_draws,
            thin=thin,
            n_warmup=1000 * thin,
        )
        errors = compare(case, posterior)
        if sampler == "auto" or errors[-1] < MOST_ERROR:
            break
        thin = int(np.ceil(thin * min(1.3 * (errors[-1] / MOST_ERROR) ** 2, 20)))
    figures = " | ".join(f"{error:.4f}" for error in errors)
    print(f"| {path.stem} | {sampler} | {backend} | {n_draws * thin:,} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", action="store_true", help="also run the slow samplers")
    parser.add_argument("--references", nargs="*", default=[], help="cases for the other backends")
    arguments = parser.parse_args()
    print("| Case | Sampler | Backend | Sweeps | Co-clustering | P(K) | Mean, in sd | MCSE |")
    print("|---" * 8 + "|")
    for path in sorted(arguments.folder.glob("*.json")):
        for sampler in ("auto", "collapsed", "paper") if arguments.long else ("auto",):
            report(path, sampler, "compiled")
        for backend in ("numpy", "python") if path.stem in arguments.references else ():
            report(path, "paper", backend)


if __name__ == "__main__":
    main()
