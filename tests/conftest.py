"""What every test may rely on: Ctrl-C, and a fixture for each vector path of the processor."""

import signal

import pytest

from dpplc._core.kernels import cpu


def pytest_configure():
    # A shell's background job ignores SIGINT, so a fit that a test interrupts would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=cpu.PATHS)
def vector_path(request):
    before = cpu.current_path()
    cpu.use_path(request.param)
    yield request.param
    cpu.use_path(before)
