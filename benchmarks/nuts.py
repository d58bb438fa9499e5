"""Effective draws a second of one large group's weights, against NumPyro's NUTS, on one core.

    python benchmarks/nuts.py

Both sample the same probit under the prior N(0, I), in float32. The effective sample size is the
bulk one, averaged over the weights. Both are timed warm, on their draws alone. The last column sets
the same figure of NUTS against a whole call of dpplc, with its checks, packing and 500 sweeps of
warm-up. Linux only.
"""

import os
import time
from typing import Any

import numpy as np

import dpplc
from dpplc.sampling.rhat_ess import ess_bulk
from dpplc.threads import single_blas_thread

CASES = [(100_000, 10), (100_000, 50), (2000, 10)]
N_DRAWS = 1000  # the default of both


def problem(n_rows: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((n_rows, d), np.float32), rng.standard_normal(d)
    return X, X @ (1.8 * w / np.linalg.norm(w)) + rng.standard_normal(n_rows) > 0


def by_dpplc(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the draws, their seconds, and those of a whole call: medians of five."""
    seconds, groups = np.empty((5, 2)), np.zeros(len(y), int)
    for place in np.ndindex(seconds.shape):
        started, n_draws = time.process_time(), (3 * N_DRAWS, N_DRAWS)[place[1]]
        posterior = dpplc.sample_posterior(X, y, groups, n_draws=n_draws, n_jobs=1, random_state=0)
        seconds[place] = time.process_time() - started
    longer, whole = np.median(seconds, axis=0)
    return posterior.group_weights()[0, :, 0], (longer - whole) / 2, whole


def by_nuts(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    import jax
    from jax.scipy.special import log_ndtr
    from numpyro.infer.hmc import hmc

    def potential_of(signed: Any) -> Any:
        return lambda w: 0.5 * w @ w - log_ndtr(w @ signed).sum()

    # By columns, a gradient takes a quarter to a half of the time that it does by rows.
    signed = jax.numpy.asarray(np.ascontiguousarray(X.T * np.where(y, 1, -1)), np.float32)
    start, step = hmc(potential_fn_gen=potential_of, algo="NUTS")
    n_warmup, zeros = 300, np.zeros(X.shape[1], np.float32)
    state = start(zeros, n_warmup, model_args=(signed,), rng_key=jax.random.key(0))

    def run(state: Any, signed: Any, length: int) -> Any:
        def one(state: Any, _: None) -> Any:
            return (state := step(state, model_args=(signed,))), state.z

        return jax.lax.scan(one, state, length=length)

    compiled = jax.jit(run, static_argnums=2).lower(state, signed, 100).compile()
    for _ in range(n_warmup // 100):
        state, _ = jax.block_until_ready(compiled(state, signed))
    draws, started = [], time.process_time()
    for _ in range(N_DRAWS // 100):
        state, some = compiled(state, signed)
        draws.append(np.asarray(some))
    return np.concatenate(draws), time.process_time() - started


def effective(draws: np.ndarray) -> float:
    return float(np.mean([ess_bulk(column[None]) for column in draws.T]))


def main() -> None:
    # XLA has no one setting for its threads. On one core, CPU time is the time on an idle machine.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Rows | Columns | dpplc, a second | NUTS, a second | Ratio | With dpplc's warm-up |")
    print("|--:" * 6 + "|")
    for n_rows, d in CASES:
        with single_blas_thread():
            ours, warm, whole = by_dpplc(*problem(n_rows, d))
            theirs, seconds = by_nuts(*problem(n_rows, d))
        assert np.abs((ours.mean(0) - theirs.mean(0)) / ours.std(0)).max() < 0.25
        size, rate = effective(ours), effective(theirs) / seconds
        cells = " | ".join(f"{figure:,.0f}" for figure in (n_rows, d, size / warm, rate))
        print(f"| {cells} | {size / warm / rate:.0f}× | {size / whole / rate:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
