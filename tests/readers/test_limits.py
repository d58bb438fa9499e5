"""Input past a limit is refused before it is held, which a cap on the memory proves."""

import gzip
import subprocess
import sys

import openpyxl
import pytest

from dpplc.features.labels import MAX_CLASSES
from dpplc.features.table import MAX_COLUMNS
from dpplc.readers.files import read_table
from tests.support.tables import save

CAPPED = """
import resource, sys
import numpy as np, python_calamine, scipy.sparse
from dpplc.errors import Error
from dpplc.features.labels import check_classes
from dpplc.readers.inputs import as_table

mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 400_000_000,) * 2)
for call in sys.argv[1:]:
    try:
        print("accepted", eval(call))
    except Error as fault:
        print(fault)
"""


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_refusals_under_a_memory_cap(tmp_path):
    def endless(name, start, piece):
        # Members of a gzip file follow one another, so this unpacks to a gigabyte.
        content = gzip.compress(start) + gzip.compress(piece * (2**22 // len(piece))) * 256
        return f"as_table({str(save(tmp_path, content, name))!r})"

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(far := tmp_path / "far.xlsx")
    n = MAX_CLASSES + 1
    calls = {
        endless("line", b"", b"x"): "line 1: the line is longer than the limit of 16 MiB",
        endless("cells", b"", b"1,"): "line 1: the row has more than the limit of 20,000 columns",
        endless("second", b"a,b\n", b"x"): "line 2: the line is longer",
        endless("late", b"a,b\n" + b"1,2\n" * 10**5, b"1,"): "line 100002: the row has more",
        endless("quote", b'a,b\n1,2\n3,"', b"x\n"): "line 3: a cell opens a quote",
        endless("wide", b"", b"1," * MAX_COLUMNS + b"1\n"): "more than the limit of 20,000",
        endless("a.svm", b"1 ", b"1:1 "): "longer than the limit",
        f"as_table({str(far)!r})": "1,048,576 rows and 16,384 columns",
        "as_table(np.broadcast_to(0.0, (10**6, 10**6)))": "1,000,000 columns, and the limit",
        "as_table(scipy.sparse.coo_array((10**7, 10**4))).dense()": "would need 800.0 GB",
        f"check_classes(np.arange({n}), np.full({n}, 5))": "1,001 classes, and the limit",
    }
    done = subprocess.run([sys.executable, "-c", CAPPED, *calls], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, expected in zip(done.stdout.splitlines(), calls.values(), strict=True):
        assert expected in line


def test_a_table_at_the_limit_is_read(tmp_path):
    header = ",".join(f"c{index}" for index in range(MAX_COLUMNS))
    path = save(tmp_path, header + ("\n" + ",".join(["1.5"] * MAX_COLUMNS)) * 3)
    table = read_table(path)
    assert (len(table), len(table.names)) == (3, MAX_COLUMNS)
