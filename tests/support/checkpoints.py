"""The checkpoint fixture. ``python -m tests.support.checkpoints`` writes a missing one."""

from pathlib import Path

import numpy as np

import dpplc
from tests.support.large import interrupt_at

FIXTURE = Path(__file__).parents[1] / "fitting" / "checkpoint_v1.dpplc"


def fit_fixture(path):
    """The call that made the fixture. It leaves nothing to defaults that may be tuned."""
    rows = np.arange(120)
    X, y = np.column_stack([rows % 2, rows % 3 == 0]), rows % 2 ^ (rows % 7 == 0)
    model = {"group_ids": rows // 40, "sigma": 1.0, "concentration": 1.0, "random_state": 0}
    return dpplc.fit(X, y, n_warmup=5, n_draws=60, n_chains=2, n_jobs=1, checkpoint=path, **model)


if __name__ == "__main__":
    with interrupt_at(chain=1, sweep=20):
        fit_fixture(FIXTURE)
