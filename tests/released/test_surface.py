import pytest

from tests.released.surface import facts, listed


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_nothing_that_was_released_has_gone_or_changed():
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    assert listed()
    assert sorted(listed() - facts()) == []
