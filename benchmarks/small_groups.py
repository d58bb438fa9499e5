"""Effective draws a second of the effects in studies of small groups, against NUTS, on one core.

    python -m benchmarks.small_groups --data FOLDER

The figure is the least bulk effective sample size among the effects, averaged over these groups.
Ours is over the seconds of a whole default fit, with the Dirichlet process. NumPyro's NUTS samples
the plain mixed model, with one slope for all and non-centred intercepts. It is compiled and warm,
and is timed on its draws alone. Each figure is the median over the seeds. Linux only.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpplc
from benchmarks.tables import geometric_mean
from dpplc.sampling.rhat_ess import ess_bulk

STUDIES = ("toenail", "contraception", "verbagg")
OPTIONS: dict[str, dict[str, Any]] = {"default": {}, "random_intercept": {"random_intercept": True}}
N_WARMUP, N_DRAWS, CHUNK = 500, 2000, 100


def by_dpplc(table: pd.DataFrame, options: dict[str, Any], seed: int) -> dict[str, float]:
    started = time.process_time()
    model = dpplc.fit(table, "label", group_column="group", n_jobs=1, random_state=seed, **options)
    seconds = time.process_time() - started
    checks = [c for c in model.diagnostics().checks if c.quantity.startswith("effect")]
    return {
        "seconds": seconds,
        "converged": model.effects().converged,
        "a second": min(check.ess_bulk for check in checks) / seconds,
    }


def by_nuts(table: pd.DataFrame, seed: int) -> float:
    import jax
    from jax.scipy.special import log_ndtr
    from numpyro.infer.hmc import hmc

    X = pd.get_dummies(table.drop(columns=["group", "label"]), drop_first=True).to_numpy(float)
    X = np.column_stack([(X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(X))])
    groups, signs = pd.factorize(table["group"])[0], 2 * table["label"].to_numpy() - 1
    d, shares = X.shape[1], np.bincount(groups) / len(groups)
    columns, signs = (jax.numpy.asarray(a, np.float32) for a in (X.T, signs))

    def potential(z: Any) -> Any:
        w, log_tau, noise = z[:d], z[d], z[d + 1 :]
        margins = w @ columns + (jax.numpy.exp(log_tau) * noise)[groups]
        prior = w @ w / 2.5**2 + (log_tau - np.log(0.4)) ** 2 + noise @ noise
        return 0.5 * prior - log_ndtr(signs * margins).sum()

    start, step = hmc(potential_fn=potential, algo="NUTS")
    state = start(np.zeros(d + 1 + len(shares), np.float32), N_WARMUP, rng_key=jax.random.key(seed))

    def run(state: Any) -> Any:
        return jax.lax.scan(lambda state, _: (state := step(state), state.z), state, length=CHUNK)

    compiled = jax.jit(run).lower(state).compile()
    for _ in range(N_WARMUP // CHUNK):
        state, _ = jax.block_until_ready(compiled(state))
    parts, started = [], time.process_time()
    for _ in range(N_DRAWS // CHUNK):
        state, some = compiled(state)
        parts.append(np.asarray(some))
    seconds, draws = time.process_time() - started, np.concatenate(parts)
    effects = draws[:, :d].copy()
    effects[:, -1] += np.exp(draws[:, d]) * (draws[:, d + 1 :] @ shares)
    return min(ess_bulk(effect[None]) for effect in effects.T) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    # XLA has no one setting for its threads. On one core, CPU time is the time on an idle machine.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    found, seeds = {}, range(arguments.seeds)
    for name in STUDIES:
        table = pd.read_csv(arguments.data / "grouped" / f"{name}.csv.gz")
        nuts = np.median([by_nuts(table, seed) for seed in seeds])
        for kind, options in OPTIONS.items():
            runs = pd.DataFrame([by_dpplc(table, options, seed) for seed in seeds])
            found[name, kind] = {**runs.median(), "converged": runs.converged.mean(), "NUTS": nuts}
    results = pd.DataFrame(found).T
    results["ratio"] = results["a second"] / results["NUTS"]
    print(results.round(2).to_string())
    print(f"Geometric mean of the ratios: {geometric_mean(results['ratio']):.2f}")


if __name__ == "__main__":
    main()
