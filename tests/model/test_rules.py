import numpy as np
import pytest

from dpplc.features.encoding import Encoding, Feature, Source
from dpplc.features.scaling import Scaling
from dpplc.learning.cards import card_of
from dpplc.learning.readable.tree import Branch, Cut, as_gate
from dpplc.model.rules import regions
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.one_hot import LinearColumns

COLUMNS = {
    "age": ("number", Feature("age", "number"), 40, 10),
    "pay": ("number", Feature("pay", "number"), 1000, 500),
    "job": ("category", Feature("job", "code", indicated=(0,), shares=(0.2,)), 0, 1),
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


def rules(tree, encoding=ENCODING, scaling=SCALING):
    columns = LinearColumns.whole(encoding, scaling)
    gate = as_gate(tree, len(columns.places))
    planes, pieces = np.zeros((gate.n_groups, gate.n_columns + 1)), np.arange(gate.n_groups)
    member = Member(columns.warp, gate, Moments.exact(planes))
    return dict(regions(card_of(columns, member, pieces, pieces + 1, planes[None]), encoding))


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
    feature = Feature("job", "code", indicated=(0, 1, 2), shares=(0.3,) * 3)
    encoding = Encoding((Source("job", "category", tuple("abc")),), (feature,))
    a, b, _ = (Cut(direction, 0.2) for direction in np.eye(3))
    found = rules(Branch(a, Branch(b, 0, 1), 2), encoding, Scaling(np.zeros(1), np.ones(1)))
    assert found == {0: "job not in (a, b)", 1: "job = b", 2: "job = a"}


def test_no_cuts():
    assert rules(0) == {0: "all rows"}
