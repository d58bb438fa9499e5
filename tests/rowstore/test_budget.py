import re
import subprocess
import sys

import numpy as np
import pytest

import dpplc
from dpplc.errors import Error
from dpplc.fitting import fit
from dpplc.readers.files import TableFile
from dpplc.rowstore import budget, loading
from tests.support.large import QUICK, wedge


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
@pytest.mark.parametrize(
    ("n_columns", "n_groups", "limit", "cause"),
    [(4, 0, "20MB", "Python and its libraries"), (60, 400, "130MB", "400 groups of 60 features")],
)
def test_a_limit_that_is_too_low_is_refused_with_one_that_works(n_columns, n_groups, limit, cause):
    X, y = wedge(400, n_columns)
    options = QUICK | {"n_warmup": 0, "n_draws": 1, "n_chains": 1}
    options["group_ids"] = np.arange(400) if n_groups else None
    with pytest.raises(Error, match=f"too little for {cause}.*Raise memory_limit") as refusal:
        dpplc.fit(X, y, memory_limit=limit, **options)
    advised = re.search(r"at least (.*)\.$", str(refusal.value))[1]
    assert dpplc.fit(X, y, memory_limit=advised, **options).classes.tolist() == [0, 1]


def test_rows_that_cannot_fit_are_refused_before_they_are_touched():
    X, y = np.broadcast_to(1.0, (10**11, 50)), np.broadcast_to(1, 10**11)
    with pytest.raises(Error, match=r"needs about [\d.]+ GB.*memory_limit \(--memory-limit\)"):
        dpplc.fit(X, y)


def test_a_file_that_cannot_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("a,b,y\n" + "1,2,0\n3,4,1\n" * 200_000)
    for module in (budget, loading):
        monkeypatch.setattr(module, "available_memory", lambda: 10**7)
    monkeypatch.setattr(TableFile, "read", None)
    with pytest.raises(Error, match=r"this file in memory needs about 1\d MB.*memory_limit"):
        dpplc.fit(tmp_path / "rows.csv", "y")


def test_groups_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(budget, "available_memory", lambda: 10**7)
    with pytest.raises(Error, match=r"400 groups of 60 features needs .* fewer groups"):
        dpplc.fit(*wedge(400, 60), group_ids=np.arange(400))


def test_running_out_of_memory_all_the_same_names_the_option(monkeypatch):
    monkeypatch.setattr(fit, "assemble_model", lambda *_: np.empty(2**60, np.int8))
    with pytest.raises(Error, match=r"ran out of memory.*memory_limit"):
        dpplc.fit(*wedge(50))


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is enforced only on Linux")
def test_a_cap_on_the_process_lowers_what_is_available():
    script = (
        "import psutil, resource; from dpplc.memory import available_memory;"
        "cap = psutil.Process().memory_info().vms + 10**8;"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, -1)); print(available_memory())"
    )
    assert 0.9e8 < int(subprocess.check_output([sys.executable, "-c", script])) <= 1e8
