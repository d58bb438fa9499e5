"""One SELECT statement for SQLite, DuckDB and PostgreSQL.

A model that a person can read is spelled out, by `scorecard`. Any other is `joined` to the rows as
tables of constants. Either way the stages end in ``results(id, best, p0, ...)``. Users' text
appears only as literals and quoted names.
"""

from dpplc.export.arrays import check_size, too_large
from dpplc.export.inputs import Inputs
from dpplc.export.sql import cells, joined, scorecard, typed
from dpplc.export.sql import syntax as sql
from dpplc.predictor.predictor import Predictor

MAX_NUMBERS = 1_000_000
# SQLite allows 2,000 columns in a result, and the stages add a few of their own.
MAX_COLUMNS = 1_900

_HEADER = """\
-- A classifier exported by dpplc, for SQLite, DuckDB and PostgreSQL.
-- Reads the table or view dpplc_input. Returns its rows, in order and numbered, each with the
-- prediction and a probability for each class.
-- On PostgreSQL, first run SET jit = off, or compiling the query may take a minute.
"""


def render(model: Predictor, inputs: Inputs) -> bytes:
    check_size(model, MAX_NUMBERS, "SQL")
    width = max(
        len(inputs.numbers + inputs.texts) + len(model.classes), model.n_extended, model.n_columns
    )
    if width > MAX_COLUMNS:
        raise too_large("SQL", f"{width:,} columns", MAX_COLUMNS)
    cells.check_names(inputs)
    spelled_out = scorecard.stages(model, inputs)
    stages = ",\n".join([*typed.stages(inputs), *(spelled_out or joined.stages(model, inputs))])
    opening = "WITH" if spelled_out else "WITH RECURSIVE"
    return f"{_HEADER}{opening}\n{stages}\n{_result(model)};\n".encode()


def _result(model: Predictor) -> str:
    labels = [
        text if model.classes.dtype.kind in "biuf" else sql.string(text) for text in model.labels
    ]
    choices = " ".join(f"WHEN {k} THEN {label}" for k, label in enumerate(labels))
    names = [f"r.p{k} AS {sql.identifier(f'p_{label}')}" for k, label in enumerate(model.labels)]
    return sql.select(
        ["i.*", f"CASE r.best {choices} END AS prediction", *names],
        "FROM numbered i LEFT JOIN results r ON r.id = i.dpplc_row\n  ORDER BY i.dpplc_row",
    )
