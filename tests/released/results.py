"""Results that users can only store by pickling them. A release writes its own with:

python -m tests.released.results FOLDER
"""

import io
import json
import pickle
import sys
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np

import dpplc
from tests.released.cases import digest, grouped, wedge

CSV = b'size;town;day;ok\n1,5;Oslo;13/02/2024;true\n2,25;;14/02/2024;false\n;"a;b";;true\n'


def make():
    """One result of each kind, some with their cached values filled in."""
    rows = grouped()
    short = {"n_draws": 12, "n_warmup": 6, "random_state": 0}
    sites = np.unique(rows["group_ids"], return_inverse=True)[1]
    posterior = dpplc.sample_posterior(rows["X"], rows["y"], sites, **short)
    posterior.group_weights()
    parsed, given = dpplc.fit(**wedge(), n_parses=1, **short), dpplc.fit(**rows, **short)
    return {
        "posterior": posterior,
        "pieces": parsed.pieces() + given.pieces(),
        "diagnostics": given.diagnostics(),
        "readings": [
            parsed.explain(rows["X"][:3]),
            parsed.importances(),
            parsed.curve(0),
            given.effects(),
            given.group_effects(),
        ],
        "table": dpplc.read_table(io.BytesIO(CSV)),
        "functions": [dpplc.fit, dpplc.load, dpplc.read_table, dpplc.sample_posterior],
    }


def describe(name, result):
    """All that a result holds, as JSON."""
    match name:
        case "posterior":
            return [digest(result), result.n_pieces.tolist(), result.group_weights().tolist()]
        case "pieces" | "diagnostics":
            records = result if name == "pieces" else result.checks
            return [
                {f.name: repr(np.asarray(getattr(each, f.name)).tolist()) for f in fields(each)}
                for each in records
            ]
        case "readings":
            tables = (reading.to_dict() for reading in result)
            return [{key: repr(np.asarray(t[key]).tolist()) for key in t} for t in tables]
        case "table":
            return {column: repr(result[column].tolist()) for column in result.names}
    return [function is getattr(dpplc, function.__name__) for function in result]


if __name__ == "__main__":
    warnings.simplefilter("ignore", dpplc.ConvergenceWarning)
    for name, result in make().items():
        path = Path(sys.argv[1], f"{name}.result")
        path.write_bytes(pickle.dumps(result, protocol=4))
        path.with_suffix(".json").write_text(json.dumps(describe(name, result)) + "\n")
