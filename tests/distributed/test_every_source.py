"""One random table, in every source, gives the same features, predictions and exports."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import dpplc
from tests.support.runtimes import RUNTIMES

pytestmark = pytest.mark.filterwarnings(
    "error::dpplc.DataWarning", "ignore::dpplc.ConvergenceWarning"
)

fit = partial(dpplc.fit, n_parses=1, n_warmup=3, n_draws=4, n_chains=1, n_jobs=1, random_state=0)

N_ROWS = 96
GAPS = st.lists(st.sampled_from([None, "NA", "n/A", "?", "none", "None", "-", "NULL"]), max_size=3)
CODES = st.sampled_from(
    [["1.1", "1.10", "1.2"], ["007", "07", "70"], ["AA", "Aa", "aa"], ["u", "v"]]
)


FORMATTED = {
    "money": lambda share: f"${5000 * share:,.2f}",
    "percent": lambda share: f"{100 * share:.1f}%",
    "day": lambda share: (pd.Timestamp("2021") + pd.Timedelta(days=900 * share)).strftime(
        "%d.%m.%Y"
    ),
    "time": lambda share: pd.Timestamp(86_000 * share, unit="s").strftime("%H:%M:%S"),
}


def random_table(seed, gaps, codes, first_id):
    rng = np.random.default_rng(seed)

    def shuffled(cells):
        return [cells[row % len(cells)] for row in rng.permutation(N_ROWS)]

    columns = {
        "x": shuffled([None, *rng.normal(size=15).round(2).tolist()]),
        # Spellings that fold together are common alike, or one would be a stray.
        "word": shuffled(["red", "blue", *{(gap or "").lower(): gap for gap in gaps}.values()]),
        "code": shuffled(codes),
        "id": shuffled([first_id, first_id + 1, first_id + 2]),
    }
    columns["spaced"] = shuffled([" Gold", "Silver  plus ", " basic "])
    shares, scores = {name: rng.random(N_ROWS) for name in FORMATTED}, np.zeros(N_ROWS)
    for name, spell in FORMATTED.items():
        columns[name] = list(map(spell, shares[name]))
        scores += 2 * shares[name] - 1
    scores += sum(np.equal(columns[n], columns[n][0]) for n in ("word", "code", "id", "spaced"))
    return columns | {"y": (scores + rng.normal(0, 0.5, N_ROWS) > 1).tolist()}


def sources(columns, folder):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    for name, delimiter in ("t.csv", ","), ("t.tsv", "\t"):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([str(cell) if type(cell) is int else cell for cell in row])
    book.save(folder / "t.xlsx")
    frame = pd.DataFrame(columns)
    frame.to_parquet(folder / "t.parquet")
    files = {path.name: path for path in folder.iterdir()}
    return files | {
        "read_table": dpplc.read_table(folder / "t.csv"),
        "columns": columns,
        "pandas": frame,
        "polars": pl.DataFrame(columns),
        "Arrow": pa.table(columns),
        "Dask": dd.from_pandas(frame, npartitions=1),
    }


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("is_grouped", [False, True])
@settings(derandomize=True, max_examples=4, deadline=None, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 99), gaps=GAPS.filter(len), codes=CODES, first_id=st.integers(2**60, 2**62)
)
def test_every_source_and_export_agrees(is_grouped, seed, gaps, codes, first_id):
    columns = random_table(seed, gaps, codes, first_id)
    ids, options = (columns["id"], {"group_column": "id"}) if is_grouped else (None, {})
    if not is_grouped:
        del columns["id"]
    with tempfile.TemporaryDirectory() as name:
        tables = sources(columns, folder := Path(name))
        model = fit(tables["t.csv"], "y", **options)
        expected = model.predict_proba(columns)
        for source, table in tables.items():
            np.testing.assert_array_equal(model.predict_proba(table), expected, source)
            for limit in [None, "1GB"] if source in ("t.csv", "pandas") else [None]:
                other = fit(table, "y", memory_limit=limit, **options)
                assert other.feature_names == model.feature_names, source
                assert other.group_ids == model.group_ids, source
                assert other.classes.dtype == bool, source
                np.testing.assert_allclose(
                    other.predict_proba(columns), expected, 0, 1e-5, err_msg=source
                )
        plain = tables["pandas"].assign(**{name: tables["read_table"][name] for name in FORMATTED})
        # Each row has one cell as it was typed, so that no unreadable cell hides another.
        turn = np.arange(N_ROWS) % len(FORMATTED)
        typed = plain.assign(
            **{
                name: np.where(turn == k, columns[name], plain[name].astype(str))
                for k, name in enumerate(FORMATTED)
            }
        )
        for exported in (model, model.compact()):
            wanted = exported.predict_proba(columns)
            for to, run in RUNTIMES.values():
                # A library that has been loaded is not read again, so each needs its own name.
                exported.export(path := folder / f"{id(exported)}.{to}")
                np.testing.assert_allclose(run(path, plain, ids)[1], wanted, 0, 1e-5, err_msg=to)
                if to == "sql":
                    _, found = run(path, typed, ids)
                    is_scored = ~np.isnan(found[:, 0])
                    assert is_scored[turn == list(FORMATTED).index("time")].all()
                    np.testing.assert_allclose(found[is_scored], wanted[is_scored], 0, 1e-5)
