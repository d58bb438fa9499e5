"""Effective draws of K a second, for every sampler and backend, on one thread.

    python benchmarks/mixing.py [CASE.json ...]

It runs a problem of real size, and any cases in the format of exact.py. The effective sample
size is the bulk one over four chains, and the time includes their warm-up. The reference backends
run the same chain as the compiled "paper" sampler, far too slowly to estimate its mixing again,
so theirs is its effective draws a sweep times their sweeps a second.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from exact import sample_case
from planted import planted

import dpplc
from dpplc.sampling.rhat_ess import ess_bulk, rhat
from dpplc.threads import single_blas_thread

N_CHAINS = 4
MOST_DRAWS = 500_000  # longer chains are thinned, by far less than their autocorrelation time


def timed(case: dict[str, Any], n_sweeps: int, **options: Any) -> tuple[dpplc.Posterior, float]:
    """Run chains of about ``n_sweeps``, after a tenth as many of warm-up."""
    thin = 1 + n_sweeps // MOST_DRAWS
    started = time.perf_counter()
    posterior = sample_case(
        case,
        n_warmup=n_sweeps // 10,
        n_draws=n_sweeps // thin,
        thin=thin,
        n_jobs=1,
        **options,
    )
    return posterior, time.perf_counter() - started


def sweeps_in(seconds: float, case: dict[str, Any], **options: Any) -> int:
    """Return about how many sweeps of one chain take that long."""
    n_sweeps = 10
    while (taken := timed(case, n_sweeps, **options)[1]) < 0.3:
        n_sweeps *= 4
    return round(n_sweeps * seconds / taken)


def report(name: str, case: dict[str, Any], seconds: float) -> None:
    rows = []
    for sampler in ("auto", "collapsed", "paper"):
        n_sweeps = sweeps_in(seconds / N_CHAINS, case, sampler=sampler)
        posterior, taken = timed(case, n_sweeps, sampler=sampler, n_chains=N_CHAINS)
        a_sweep = ess_bulk(posterior.n_pieces) / (N_CHAINS * n_sweeps)
        agreement = f"{rhat(posterior.n_pieces):.2f}"
        rows.append((sampler, "compiled", N_CHAINS * n_sweeps / taken, a_sweep, agreement))
    paper = rows[-1][2] * a_sweep
    for backend in ("numpy", "python"):
        rows.append(("paper", backend, sweeps_in(100, case, backend=backend) / 100, a_sweep, "–"))
    for sampler, backend, speed, a_sweep, agreement in rows:
        print(
            f"| {name} | {sampler} | {backend} | {speed:,.0f} | {1 / a_sweep:,.1f} | {agreement} "
            f"| {speed * a_sweep:,.2f} | {speed * a_sweep / paper:,.3f}× |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="for each compiled sampler")
    arguments = parser.parse_args()
    cases = {path.stem: json.loads(path.read_text()) for path in arguments.cases}
    X, y, groups, _ = planted(d=10, n_pieces=5, group_size=40, seed=0, n_groups=250)
    cases["10,000 rows"] = {"X": X, "y": y, "groups": groups, "sigma": 1.0, "concentration": 1.0}
    print(
        "| Problem | Sampler | Backend | Sweeps a second | Sweeps an effective draw | R-hat "
        "| Effective draws a second | Against compiled paper |"
    )
    print("|---" * 8 + "|")
    with single_blas_thread():
        for name, case in cases.items():
            report(name, case, arguments.seconds)


if __name__ == "__main__":
    main()
