"""Writes the checkpoints and the pickle of the current format version, which must never change.

python -m tests.released.write_fixtures
"""

import json
import pickle
import shutil
import warnings
from contextlib import suppress

import numpy as np

import dpplc
from dpplc.storage.container import FORMAT_VERSION, read_container, write_container
from tests.released.cases import CASES, FIXTURES, N_PREDICTED, digest, posteriors, three_classes
from tests.support.large import interrupt_at

FOLDER = FIXTURES / f"format-{FORMAT_VERSION}"


def write_checkpoints(name, case):
    half, finished = FOLDER / f"{name}.half-way", FOLDER / f"{name}.finished"
    stop = interrupt_at(posterior=case.posterior, chain=case.chain, sweep=case.sweep)
    with stop, suppress(KeyboardInterrupt):
        case.fit(half, random_state=1)
    model = case.fit(shutil.copy(half, finished), random_state=1)
    stopped = read_container(half, "checkpoint")
    expected = {
        "probabilities": case.predict(model).tolist(),
        "compact": case.predict(model.compact()).tolist(),
        "digests": [digest(posterior) for posterior in posteriors(model)],
        "drawn half-way": [count_drawn(stopped, posterior) for posterior in posteriors(model)],
    }
    (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")
    # Under the seed that drew them, a release that overlooked the stored draws could make the
    # same ones again. So each file is given another.
    for path in (half, finished):
        write_container(path, "checkpoint", read_container(path, "checkpoint") | {"seed": "0"})


def count_drawn(checkpoint, posterior):
    """How many draws of each of a posterior's chains the checkpoint holds."""
    n_chains, n_draws = posterior.concentration.shape
    for value in checkpoint["values"].values():
        is_posterior = isinstance(value, dict) and value["record"] == "posterior"
        if is_posterior and np.array_equal(value["concentration"], posterior.concentration):
            return [n_draws] * n_chains
    counts = [0] * n_chains
    for chains in checkpoint["chains"].values():
        for chain, snapshot in chains.items():
            begun = snapshot["concentration"]
            if np.array_equal(begun, posterior.concentration[int(chain), : len(begun)]):
                counts[int(chain)] = len(begun)
    return counts


def write_estimator():
    rows = three_classes()
    options = {"n_parses": 2, "max_groups": 4, "n_draws": 12, "random_state": 0}
    estimator = dpplc.DPPLClassifier(**options).fit(**rows)
    expected = {
        "parameters": estimator.get_params(),
        "probabilities": estimator.predict_proba(rows["X"][:N_PREDICTED]).tolist(),
        "labels": estimator.predict(rows["X"][:N_PREDICTED]).tolist(),
    }
    (FOLDER / "estimator.pickle").write_bytes(pickle.dumps(estimator, protocol=4))
    (FOLDER / "estimator.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", dpplc.ConvergenceWarning)
    FOLDER.mkdir()
    for name, case in CASES.items():
        # The first is large, and format 1's copy pins the size of a block. The second is its own.
        if name not in ("two-blocks", "learned-mean"):
            write_checkpoints(name, case)
    write_estimator()
