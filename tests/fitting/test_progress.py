import io
import re
import sys
import threading
from types import SimpleNamespace

import pytest

import dpplc
from dpplc.fitting.progress import progress_bar
from tests.support.large import QUICK, Terminal, wedge


@pytest.mark.parametrize("options", [{}, {"memory_limit": "150MB"}])
def test_a_fit_fills_the_bar_on_a_terminal_and_leaves_no_thread(monkeypatch, options):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    before = threading.active_count()
    dpplc.fit(*wedge(300), progress=True, **QUICK, **options)
    assert re.search(r"Reading: +0%.*Fitting: 100%.*\n$", terminal.getvalue(), re.DOTALL)
    assert threading.active_count() == before


@pytest.mark.parametrize(("stream", "wanted"), [(io.StringIO, True), (Terminal, False)])
def test_nothing_is_shown_in_a_log_or_unless_asked(monkeypatch, stream, wanted):
    monkeypatch.setattr(sys, "stderr", stream())
    dpplc.fit(*wedge(300), progress=wanted, **QUICK)
    assert sys.stderr.getvalue() == ""


def test_a_notebook_sees_the_parts_of_the_work_add_up(monkeypatch):
    shell = SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with progress_bar(True) as bar:
        bar.expect(4)
        for part, share in [("a", 0.5), ("b", 0.25), ("a", 1.0), ("b", 1.0)]:
            bar.show(part, share)
    assert "Fitting:  50%" in sys.stderr.getvalue().split("\r")[-1]
