"""Kernels never take the GIL: shown by running them while it is held, and by their source."""

import re
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

import dpplc
from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.provider import PythonRows
from dpplc.sampling.chain import Chain
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.shards import Request
from tests.support.chains import LEARNED, memory_rows, planted

ROWS = memory_rows(*planted(n_groups=12, group_size=3, d=4, n_pieces=3)[:3], n_shards=3)
PACKAGE = Path(dpplc.__file__).parent
SOURCES = [path for path in PACKAGE.rglob("*.p[yx][xdi]") if path.suffix != ".pyi"]


def new_chain(rows, sampler, n_draws):
    """Return a call that runs a chain to its end, and an array that each draw makes nonzero."""
    plan = ChainPlan(n_warmup=0, n_draws=n_draws, thin=10, sampler=sampler, prior=LEARNED)
    draws = DrawBuffer(1, plan.n_draws, ROWS.census.sizes, ROWS.census.n_columns)
    chain = Chain(rows, plan, 0, draws, 0)
    chain.start()
    return partial(chain.advance, plan.n_sweeps), draws.by_draw["concentration"][0]


def finishes_while_the_gil_is_held(rows, sampler, patience, n_draws=300):
    run, drawn = new_chain(rows, sampler, n_draws)
    thread = threading.Thread(target=run)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so this thread keeps the GIL from when the other gives it up
    try:
        thread.start()
        deadline = time.monotonic() + patience
        while not drawn[-1] and time.monotonic() < deadline:
            pass
        return bool(drawn[-1])
    finally:
        sys.setswitchinterval(interval)
        rows.cancelled = True
        thread.join()


@pytest.mark.parametrize("sampler", ["auto", "paper", "collapsed"])
def test_sweeps_over_several_shards_need_no_gil(sampler):
    assert finishes_while_the_gil_is_held(ROWS.compiled(WorkerPool(1)), sampler, patience=60)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_sweep_that_takes_the_gil_would_be_noticed():
    """It waits 20 times as long as the chain needs, so a chain that took no GIL would finish."""
    rows = PythonRows(
        ROWS.census.sizes, ROWS.census.n_columns, lambda *fields: ROWS.sums(Request(*fields))
    )
    (run, drawn), start = new_chain(rows, "paper", 10), time.monotonic()
    run()
    patience = 20 * (time.monotonic() - start)
    assert drawn[-1]
    assert not finishes_while_the_gil_is_held(rows, "paper", patience, 10)


@pytest.mark.skipif(
    not (PACKAGE / "_core/mcmc/provider.pyx").exists(), reason="wheels have no sources"
)
def test_every_nogil_function_is_noexcept_and_one_place_takes_the_gil():
    """Without noexcept, Cython takes the GIL after each call to look for an exception."""
    texts = {path.name: path.read_text(encoding="utf-8") for path in SOURCES}
    assert [name for name, text in texts.items() if re.search(r"\)\s*(except.*)?nogil", text)] == []
    assert [name for name, text in texts.items() if re.search(r"with gil\b", text)] == [
        "provider.pyx"
    ]
