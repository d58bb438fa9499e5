"""The checkpoint fixture. ``python -m tests.support.checkpoints`` writes a missing one."""

from pathlib import Path

import numpy as np

import dpplc
from tests.support.large import interrupt_at

FIXTURE = Path(__file__).parents[1] / "fitting" / "checkpoint_v1.dpplc"


def fit_fixture(path):
    """The call that made the fixture, on rows that every NumPy computes alike."""
    rows = np.arange(400)
    X = np.column_stack([rows % 20, rows // 20])
    y = (X[:, 1] > np.abs(2 * X[:, 0] - 19)) ^ (rows % 23 == 0)
    return dpplc.fit(X, y, n_parses=2, n_jobs=1, random_state=0, checkpoint=path)


if __name__ == "__main__":
    with interrupt_at(posterior=1, sweep=45):
        fit_fixture(FIXTURE)
