import re
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dpplc import threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("limit", "n_jobs", "expected"),
    [
        ("", None, 8),
        ("3", None, 3),
        ("2,1", None, 2),
        ("99", None, 8),
        ("0", None, 8),
        ("x", None, 8),
        ("3", 5, 5),
        ("", -1, 8),
        ("", -3, 6),
        ("", -99, 1),
    ],
)
def test_thread_counts(monkeypatch, limit, n_jobs, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads.count_threads(n_jobs) == expected


def test_the_blas_limit_lasts_until_its_last_user_leaves():
    with threads.single_blas_thread():
        pass  # loads every BLAS that dpplc uses
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = threads.single_blas_thread(), threads.single_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_the_limit_can_be_set_on_another_thread_afterwards():
    def limited():
        with threadpool_limits(1, "blas"):
            return blas_threads()

    def use():
        with threads.single_blas_thread():
            pass

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(use).result()
        before = blas_threads()
        assert second.submit(limited).result() <= {1}
        assert blas_threads() == before


def test_a_cached_property_does_not_wait_for_another_objects():
    """A forked child would wait for ever, for a thread that it does not have."""
    entered, leave = threading.Event(), threading.Event()

    class Reading:
        def __init__(self, is_slow):
            self.is_slow = is_slow

        @threads.cached_property
        def value(self):
            if self.is_slow:
                entered.set()
                return leave.wait(30)
            return object()

    with ThreadPoolExecutor(1) as pool:
        slow, quick = pool.submit(lambda: Reading(True).value), Reading(False)
        entered.wait()
        assert quick.value is quick.value
        leave.set()
        assert slow.result()


def test_no_module_uses_the_cached_property_that_locks():
    for path in Path(threads.__file__).parent.rglob("*.py"):
        assert not re.search(r"functools( import .*|\.)cached_property", path.read_text("utf-8")), (
            path
        )


@pytest.mark.parametrize("n_cores", [1, 2])
def test_reading_ahead_keeps_the_order_of_items_and_of_a_failure(monkeypatch, n_cores):
    monkeypatch.setenv("OMP_NUM_THREADS", str(n_cores))
    assert list(threads.read_ahead(iter(range(5)))) == [0, 1, 2, 3, 4]
    items = threads.read_ahead(6 // divisor for divisor in (3, 2, 0))
    assert [next(items), next(items)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(items)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_no_extension_turns_the_gil_back_on():
    code = "import sys, dpplc.capi; from dpplc import *; assert not sys._is_gil_enabled()"
    subprocess.run([sys.executable, "-c", code], check=True)
