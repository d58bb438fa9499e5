"""Writes the fixtures of the current format version, which must then never change.

python -m tests.storage.write_fixtures
"""

import json
import pickle
from pathlib import Path

from dpplc.storage.container import FORMAT_VERSION
from tests.support.examples import example
from tests.support.terms import terms_example

FOLDER = Path(__file__).with_name("fixtures") / f"format-{FORMAT_VERSION}"


def write(name, case):
    rows, dates = case.rows[:8], list(case.rows.select_dtypes("datetime"))
    rows = rows.astype(dict.fromkeys(dates, "string")).astype(object)
    expected = {
        "rows": rows.where(rows.notna(), None).to_dict("list"),
        "dates": dates,
        "group_ids": case.group_ids and case.group_ids[:8],
        "classes": case.model.classes.tolist(),
        "probabilities": case.probabilities()[:8].tolist(),
        "compact": case.probabilities(case.model.compact())[:8].tolist(),
    }
    case.model.save(FOLDER / f"{name}.dpplc")
    (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir()
    names = (
        "numeric",
        "mixed",
        "separable",
        "separable-mixed",
        "scorecard",
        "ranks",
        "dates",
        "levels",
        "scorecard-of-ranks",
    )
    for name in (*names, "named-groups", "groups-mixed", "random-effects", "weighted-groups"):
        write(name, example(name))
    write("terms", terms_example())
    (FOLDER / "compact.pickle").write_bytes(pickle.dumps(example("compact-numeric").model))
