"""A fixture that runs a test on each vector path that the processor has."""

import pytest

from dpplc._core.kernels import cpu


@pytest.fixture(params=cpu.PATHS)
def vector_path(request):
    before = cpu.current_path()
    cpu.use_path(request.param)
    yield request.param
    cpu.use_path(before)
