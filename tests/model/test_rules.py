import numpy as np
import pytest

from dpplc.features.encoding import Encoding, Feature, Source
from dpplc.features.scaling import Scaling
from dpplc.model.rules import regions
from dpplc.partition.readable.columns import LinearColumns
from dpplc.partition.readable.tree import Branch, Cut, as_gate

COLUMNS = {
    "age": ("number", Feature("age", "number"), 40, 10),
    "pay": ("number", Feature("pay", "number"), 1000, 500),
    "job": ("category", Feature("job", "level", "cook"), 0.2, 1),
    "smokes": ("boolean", Feature("smokes", "number"), 0.5, 1),
    "height": ("number", Feature("height", "missing"), 0.1, 1),
    "joined": ("date", Feature("joined", "number"), 18262, 2000),
    "clock": ("number", Feature("clock", "number"), 1.7e9, 20),
}
KINDS, FEATURES, CENTERS, SCALES = zip(*COLUMNS.values(), strict=True)
LEVELS = [("cook",) if kind == "category" else () for kind in KINDS]
ENCODING = Encoding(tuple(map(Source, COLUMNS, KINDS, LEVELS)), FEATURES)
SCALING = Scaling(np.array(CENTERS, float), np.array(SCALES, float))


def cut(threshold, **terms):
    return Cut(np.array([terms.get(name, 0.0) for name in COLUMNS]), threshold)


def rules(tree):
    return dict(
        regions(as_gate(tree, len(COLUMNS)), ENCODING, LinearColumns.of(ENCODING, SCALING, None))
    )


@pytest.mark.parametrize(
    ("cut", "left", "right"),
    [
        (cut(0.15, age=1), "age <= 41.5", "age > 41.5"),
        (cut(0.15, age=-1), "age > 38.5", "age <= 38.5"),
        (cut(0, age=1, pay=-0.5), "age - 0.01 * pay <= 30", "age - 0.01 * pay > 30"),
        (cut(0.3, job=1), "job != cook", "job = cook"),
        (cut(0, smokes=-1), "smokes is true", "smokes is false"),
        (cut(0.4, height=1), "height is not missing", "height is missing"),
        (cut(0, joined=1), "joined <= 2020-01-01", "joined > 2020-01-01"),
        (cut(0.125, clock=1), "clock <= 1700000002.5", "clock > 1700000002.5"),
        (cut(0, age=1, job=1), "age + 10 * [job=cook] <= 42", "age + 10 * [job=cook] > 42"),
    ],
)
def test_one_cut(cut, left, right):
    assert rules(Branch(cut, 0, 1)) == {0: left, 1: right}


def test_cuts_on_one_column_become_a_range():
    inner = Branch(cut(0, pay=1), Branch(cut(-1, age=-1), 1, 2), 3)
    assert rules(Branch(cut(-1, age=1), 0, inner))[2] == "30 < age <= 50 and pay <= 1000"


def test_cuts_on_one_category_name_its_levels():
    features = tuple(Feature("job", "level", level) for level in "abc")
    encoding = Encoding((Source("job", "category", tuple("abc")),), features)
    columns = LinearColumns.of(encoding, Scaling(np.full(3, 0.3), np.ones(3)), None)
    a, b, _ = (Cut(direction, 0.2) for direction in np.eye(3))
    found = regions(as_gate(Branch(a, Branch(b, 0, 1), 2), 3), encoding, columns)
    assert dict(found) == {0: "job not in (a, b)", 1: "job = b", 2: "job = a"}


def test_no_cuts():
    assert rules(0) == {0: "all rows"}
