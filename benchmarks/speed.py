"""The three kernels and the paper's sweep, against both reference backends.

python -m pytest benchmarks/speed.py --benchmark-quiet
"""

import math
import random
from collections.abc import Callable, Iterator

import numpy as np
import pytest
from numpy.typing import NDArray
from scipy.special import softmax

from dpplc._core.kernels import cholesky, cpu, gamma_weights, truncnorm
from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc.sampling import reference
from dpplc.sampling.chain import Chain
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.reference import loops, vectorised
from dpplc.sampling.shards import MemoryRows, pack_rows, worker_pool
from dpplc.threads import single_blas_thread

Measure = Callable[..., None]
Problem = tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.intp]]
PLAN = ChainPlan(sampler="paper", init="together", n_warmup=2**60, n_draws=1)
BURN_IN = 10  # sweeps before timing, so that margins and pieces are typical


@pytest.fixture(params=["python", "numpy", *cpu.PATHS])
def way(request: pytest.FixtureRequest) -> Iterator[str]:
    before = cpu.current_path()
    if request.param in cpu.PATHS:
        cpu.use_path(request.param)
    with single_blas_thread():
        yield request.param
    cpu.use_path(before)


def problem(n_rows: int, n_groups: int, d: int) -> Problem:
    """Up to three planted pieces of norm 1.8."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((3, d))
    weights *= 1.8 / np.linalg.norm(weights, axis=1, keepdims=True)
    X, groups = rng.standard_normal((n_rows, d)), np.arange(n_rows) % n_groups
    margins = np.einsum("ia,ia->i", X, weights[groups % 3])
    return X, margins + rng.standard_normal(n_rows) > 0, groups


def compiled_chain(data: Problem, n_groups: int, workers: WorkerPool) -> Chain:
    shard = pack_rows(*data, n_groups, intercept=False)
    rows = MemoryRows([shard], n_groups).compiled(workers)
    chain = Chain(rows, PLAN, 0, DrawBuffer(1, 1, shard.outline.sizes, rows.d), 0)
    chain.start()
    chain.advance(BURN_IN)
    return chain


@pytest.mark.parametrize(
    ("n_rows", "n_groups", "d"),
    [(100_000, 1, 10), (100_000, 1, 50), (2000, 20, 10), (100_000, 1000, 10), (2000, 1000, 10)],
)
def test_sweep(measure: Measure, n_rows: int, n_groups: int, d: int, way: str) -> None:
    work = f"Sweep, a row: {n_rows:,} rows, J = {n_groups:,}, d = {d}"
    data = problem(n_rows, n_groups, d)
    if way in reference.BACKENDS:
        plain = reference.start_chain(way, reference.signed_groups(*data), PLAN, 0)
        for _ in range(BURN_IN):
            plain.sweep()
        measure(work, way, plain.sweep, n_rows)
    else:
        chain = compiled_chain(data, n_groups, WorkerPool(1))
        measure(work, way, lambda: chain.advance(10), 10 * n_rows)


def test_reading(measure: Measure) -> None:
    """What the memory allows the widest sweep: the greatest of the packed values."""
    strips = pack_rows(*problem(100_000, 1, 50), 1, intercept=False).strips.view(np.int32)
    measure("Sweep, a row: 100,000 rows, J = 1, d = 50", "read", strips.max, 100_000)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_threads(measure: Measure, n_threads: int) -> None:
    with worker_pool(n_threads) as workers:
        chain = compiled_chain(problem(1_000_000, 1, 10), 1, workers)
        measure("Sweep of 1,000,000 rows, d = 10", str(n_threads), lambda: chain.advance(20))


def test_truncated_normal(measure: Measure, way: str) -> None:
    rng, scalar_rng = np.random.default_rng(0), random.Random(0)
    means = 1 + 1.5 * rng.standard_normal(100_000)
    out, positive, listed = np.empty_like(means), np.ones(len(means), np.uint8), means.tolist()
    run = {
        "python": lambda: [loops.positive_normal(mean, scalar_rng) for mean in listed],
        "numpy": lambda: vectorised.positive_normals(means, rng),
    }.get(way, lambda: truncnorm.fill(out, means, positive, 0))
    measure("Truncated normal, a draw", way, run, len(means))


def test_gamma_weights(measure: Measure, way: str) -> None:
    n_groups, n_pieces, d = 200, 20, 10
    rng = np.random.default_rng(0)
    weights, rows = 0.2 * rng.standard_normal((n_pieces, d)), rng.standard_normal((n_groups, 20, d))
    shifts, grams, log_counts = rows.sum(axis=1), rows.swapaxes(1, 2) @ rows, np.zeros(n_pieces)
    packed = np.ascontiguousarray(grams[:, *np.triu_indices(d)])
    expanded = np.empty((n_pieces, d + packed.shape[1]))
    listed_weights, listed_groups = (
        weights.tolist(),
        list(zip(shifts.tolist(), grams.tolist(), strict=True)),
    )

    def in_python() -> None:
        for shift, gram in listed_groups:
            loops.relative_weights([loops.log_piece_fit(w, shift, gram) for w in listed_weights])

    def in_numpy() -> None:
        pairs = zip(shifts, grams, strict=True)
        softmax(
            [vectorised.log_piece_weights(log_counts, weights, *pair) for pair in pairs], axis=1
        )

    def compiled() -> None:
        gamma_weights.piece_weights(
            weights, shifts, packed, expanded, np.zeros((n_groups, n_pieces))
        )

    run = {"python": in_python, "numpy": in_numpy}.get(way, compiled)
    measure(f"Gamma weights, a group: K = {n_pieces}, d = {d}", way, run, n_groups)


def test_rank_one_update(measure: Measure, way: str) -> None:
    """The paper's sampler has no updates, so the references are the quickest plain forms."""
    d = 20
    vectors = np.random.default_rng(0).standard_normal((100, d))

    def in_python() -> None:
        columns = np.eye(d).tolist()
        for x in vectors.tolist():
            for a, column in enumerate(columns):
                pivot = math.hypot(column[a], x[a])
                cos, sin = column[a] / pivot, x[a] / pivot
                for b in range(a, d):
                    column[b], x[b] = cos * column[b] + sin * x[b], cos * x[b] - sin * column[b]

    def in_numpy() -> None:  # at this size, LAPACK afresh beats a loop of array rotations
        precision = np.eye(d)
        for x in vectors:
            precision += x[:, None] * x
            np.linalg.cholesky(precision)

    identity = np.eye(d)[np.triu_indices(d)]
    run = {"python": in_python, "numpy": in_numpy}.get(
        way, lambda: cholesky.change_packed(identity.copy(), vectors.copy(), False)
    )
    measure(f"Rank-one update: d = {d}", way, run, len(vectors))
