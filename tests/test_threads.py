import subprocess
import sys
import sysconfig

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
