"""A small mixed table, and the forms in which people save it."""

import bz2
import codecs
import csv
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np

from dpplc.features.learning import ColumnRoles, LevelRule, learn_encoding
from dpplc.predictor.one_hot import indicator
from dpplc.readers.inputs import as_table

NAMES = ["amount", "rate", "city", "joined", "member", "label"]
CITIES = ["Köln", 'The "Hague"', "Paris, Nord; 3|4", "New\nYork"]


def customers(n_rows=120, seed=0):
    """Rows of Python values, with None in a number, a category and a date."""
    rng = np.random.default_rng(seed)
    rows = []
    for row in range(n_rows):
        amount, rate = round(rng.uniform(-4000, 9000), 2), round(rng.random(), 2)
        city = int(rng.integers(len(CITIES)))
        joined = datetime.date(2023, 1, 1) + datetime.timedelta(int(rng.integers(400)))
        label = "yes" if amount / 3000 + 2 * rate - city + rng.normal(0, 0.3) > 0 else "no"
        cells = [amount, rate, CITIES[city], joined, bool(rng.integers(2)), label]
        if row % 11 == 5:
            cells[[0, 2, 3][row % 3]] = None
        rows.append(cells)
    return rows


def as_csv(rows, *, names=NAMES, number=repr, date="%Y-%m-%d", text=str, gap="", **dialect):
    def spell(cell):
        if cell is None:
            return gap
        if isinstance(cell, float):
            return number(cell)
        return cell.strftime(date) if isinstance(cell, datetime.date) else text(str(cell))

    file = io.StringIO()
    writer = csv.writer(file, **{"lineterminator": "\n", **dialect})
    writer.writerows(([names] if names else []) + [list(map(spell, row)) for row in rows])
    return file.getvalue()


def as_workbook(rows, above=(), indent=0):
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [*above, NAMES, *rows]:
        book.active.append([None] * indent + list(row))
    book.save(file)
    return file.getvalue()


def as_parquet(rows, names=NAMES):
    import pyarrow
    import pyarrow.parquet

    file = io.BytesIO()
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    pyarrow.parquet.write_table(pyarrow.table(columns), file, row_group_size=50)
    return file.getvalue()


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"data{number}.csv", content)
    return file.getvalue()


def _european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def _spaced(rows):
    text = as_csv(rows, quoting=csv.QUOTE_ALL, delimiter="\1")
    return text.replace("\1", " , ")


def _gappy(rows):
    blank = [None] * (len(NAMES) + 3)
    wide = [[*row[:2], None, *row[2:], None, None] for row in rows]
    names = [*NAMES[:2], "", *NAMES[2:], "", ""]
    return "\n" + as_csv([*wide[:9], blank, [], *wide[9:], blank], names=names) + "  \n\n"


def _indexed(rows):
    return as_csv([[number, *row] for number, row in enumerate(rows)], names=["", *NAMES])


# Each takes the rows and gives the file, as text (to be saved in UTF-8) or as bytes.
FORMS = {
    "semicolons": lambda rows: as_csv(rows, delimiter=";"),
    "tabs": lambda rows: as_csv(rows, delimiter="\t"),
    "bars": lambda rows: as_csv(rows, delimiter="|"),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "stray spaces": _spaced,
    "padded text": lambda rows: as_csv(rows, text=" {}\u00a0".format, number=" {} ".format),
    "decimal commas": lambda rows: as_csv(
        rows, delimiter=";", number=lambda value: repr(value).replace(".", ",")
    ),
    "quoted decimal commas": lambda rows: as_csv(rows, number=_european),
    "thousands points": lambda rows: as_csv(rows, delimiter=";", number=_european),
    "thousands commas": lambda rows: as_csv(rows, number="{:,.2f}".format),
    "thousands spaces": lambda rows: as_csv(
        rows, delimiter="\t", number=lambda value: _european(value).replace(".", "\u202f")
    ),
    "thousands apostrophes": lambda rows: as_csv(
        rows, delimiter=";", number=lambda value: f"{value:,.2f}".replace(",", "'")
    ),
    "accounting": lambda rows: as_csv(
        rows, number=lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}"
    ),
    "exponents": lambda rows: as_csv(rows, number="{:.17E}".format),
    "UTF-8 with a BOM": lambda rows: as_csv(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "UTF-16, big end": lambda rows: codecs.BOM_UTF16_BE + as_csv(rows).encode("utf-16-be"),
    "UTF-16, no BOM": lambda rows: as_csv(rows).encode("utf-16-le"),
    "UTF-32": lambda rows: as_csv(rows).encode("utf-32"),
    "Windows-1252": lambda rows: as_csv(rows).encode("cp1252"),
    "decomposed accents": lambda rows: as_csv(rows).replace("ö", "o\u0308"),
    "CRLF": lambda rows: as_csv(rows).replace("\n", "\r\n"),
    "CR": lambda rows: as_csv(rows).replace("\n", "\r"),
    "mixed line ends": lambda rows: as_csv(rows).replace("no\n", "no\r\n"),
    "no last line end": lambda rows: as_csv(rows).rstrip(),
    "Ctrl-Z": lambda rows: as_csv(rows) + "\x1a",
    "sep= line": lambda rows: "sep=;\r\n" + as_csv(rows, delimiter=";"),
    "title": lambda rows: "Customers, 2024\n\n" + as_csv(rows),
    "padded title": lambda rows: (
        "Customers;;;;;\nMade:;2024-05-01;;;;\n" + as_csv(rows, delimiter=";")
    ),
    "comments": lambda rows: "# one, two, three, four, five, six\n" + as_csv(rows),
    "empty rows and columns": _gappy,
    "row labels": _indexed,
    "upper case": lambda rows: as_csv(rows, names=[n.upper() for n in NAMES], text=str.upper),
    "mixed case": lambda rows: as_csv(rows).replace("Köln", "KÖLN", 3).replace("yes", "Yes", 3),
    "full-width letters": lambda rows: as_csv(rows).replace("Paris", "Ｐａｒｉｓ", 2),
    **{
        f"dates as {style}": lambda rows, style=style: as_csv(rows, date=style)
        for style in [
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%a, %d %b %Y 00:00:00 GMT",
            "%m/%d/%Y 12:00 AM",
            "%Y-%m-%dT05:30:00+05:30",
        ]
    },
    **{
        f"missing as {word}": lambda rows, word=word: as_csv(rows, gap=word)
        for word in ["NA", "n/a", "#N/A", "NaN", "NULL", "None", "?", "-", "\\N"]
    },
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode()),
    "bzip2": lambda rows: bz2.compress(as_csv(rows).encode()),
    "xz": lambda rows: lzma.compress(as_csv(rows).encode()),
    "zip": lambda rows: zipped(as_csv(rows)),
    "Parquet": as_parquet,
    "Excel": as_workbook,
    "Excel with a title": lambda rows: as_workbook(rows, above=[["Customers"], []], indent=1),
}


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def one_hot(encoding, table):
    """The values of ``feature_names``, unscaled."""
    columns = encoding.transform(table)[:, encoding.one_hot_sources[0]]
    for k, feature in enumerate(encoding.one_hot):
        if feature.code is not None:
            columns[:, k] = np.interp(columns[:, k], *indicator(encoding, feature))
    return columns


def encoded(X, **roles):
    """A table's features by name, with the encoding learned from that table."""
    table = as_table(X)
    encoding = learn_encoding(table, ColumnRoles(**roles), LevelRule(min_count=1))
    return dict(zip(encoding.feature_names, one_hot(encoding, table).T.tolist(), strict=True))
