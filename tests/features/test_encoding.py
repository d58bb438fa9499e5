"""Learning an encoding, and applying it to later tables."""

import numpy as np
import pandas as pd
import pytest

from dpplc.errors import DataWarning, Error
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.learning import ColumnRoles, LevelRule, learn_encoding
from dpplc.readers.files import read_table
from dpplc.readers.inputs import as_aligned_table, as_table
from tests.support.tables import encoded, one_hot, save

pytestmark = pytest.mark.filterwarnings("error")

EVERY_LEVEL = LevelRule(min_count=1)
TRAINING = {
    "size": [1.0, None, 5.0, 9.0],
    "colour": ["red", "blue", "green", "red"],
    "y": [0, 1, 0, 1],
}


def apply(encoding, X):
    return one_hot(encoding, as_aligned_table(X, encoding)).tolist()


@pytest.fixture
def encoding():
    return learn_encoding(as_table(TRAINING), ColumnRoles(target="y"), EVERY_LEVEL)


def test_features():
    assert encoded(TRAINING, target="y") == {
        "size": [1, 5, 5, 9],
        "size is missing": [0, 1, 0, 0],
        "colour=blue": [0, 1, 0, 0],
        "colour=green": [0, 0, 1, 0],
        "colour=red": [1, 0, 0, 1],
    }


def test_the_report(encoding):
    assert encoding.describe() == [
        "size    number    1 missing",
        "colour  category  3 levels",
        "y       target",
    ]


def test_a_numeric_matrix_is_not_copied():
    X = np.random.default_rng(0).normal(size=(50, 3))
    encoding = learn_encoding(as_table(X))
    assert np.shares_memory(
        encoding.transform(as_aligned_table(X, encoding).take(slice(10, 20))), X
    )


def test_a_gap_where_training_had_none_is_filled_and_the_input_left_alone():
    encoding, X = (
        learn_encoding(as_table([[1.0], [2.0], [7.0]])),
        np.array([[np.nan], [1e308], [1e308]]),
    )
    assert apply(encoding, X) == [[2], [1e308], [1e308]]
    assert np.isnan(X[0, 0])


def test_columns_match_by_name_and_others_are_ignored(encoding):
    later = {"junk": [np.inf], "COLOUR ": ["blue"], "size": [2]}
    assert apply(encoding, later) == [[2, 0, 1, 0, 0]]
    with pytest.raises(Error, match="lacks 1 column that the model needs: 'colour'"):
        apply(encoding, {"size": [2], "color": ["red"]})


def test_columns_without_names_match_by_position_with_or_without_the_target(encoding):
    assert apply(encoding, [[2, "red"]]) == apply(encoding, [[2, "red", 1]]) == [[2, 0, 0, 0, 1]]
    with pytest.raises(Error, match="X has 1 column, but the model was fitted on 2"):
        apply(encoding, [[2]])


def test_an_unseen_category_is_counted_and_is_the_average_of_the_known(encoding):
    later = {"size": [1, 1, 1], "colour": ["pink", None, "pink"]}
    with pytest.warns(DataWarning, match=r"2 rows of column 'colour' \('pink'\)"):
        assert apply(encoding, later) == [[1, 0, 0.25, 0.25, 0.5]] * 3


def test_an_identifier_is_left_out_and_that_is_said():
    with pytest.warns(DataWarning, match="Left out 'id'"):
        assert list(encoded({"id": [f"u{k}" for k in range(500)], "x": [1.0] * 500})) == ["x"]


def test_rare_categories_are_pooled_and_are_not_unseen():
    towns = {"town": ["a"] * 50 + ["b"] * 50 + [f"t{k}" for k in range(300)]}
    encoding = learn_encoding(as_table(towns), rule=EVERY_LEVEL)
    assert encoding.feature_names == ("town=a", "town=b")
    assert "rarest 300 are pooled" in encoding.describe()[0]
    assert apply(encoding, {"town": ["t7"]}) == [[0, 0]]


def test_many_common_categories_give_a_bounded_width():
    assert len(encoded({"zip": [f"z{k % 200}" for k in range(4000)]})) == 64


def test_categories_that_a_later_reader_took_for_numbers_still_match(tmp_path):
    codes = pd.DataFrame({"code": pd.Categorical(["007", "1.50", "x"])})
    encoding = learn_encoding(as_table(codes), rule=EVERY_LEVEL)
    expected = [[1, 0, 0], [0, 1, 0]]
    assert apply(encoding, {"code": [7, 1.5]}) == expected
    assert apply(encoding, save(tmp_path, "code\n7\n1.50\n")) == expected


def test_the_training_file_settles_what_a_later_one_leaves_open(tmp_path):
    training = save(tmp_path, "day;sum;n\n01/25/1970;1,5;-999\n01/26/1970;2,5;4\n")
    encoding = learn_encoding(as_table(read_table(training, missing="-999")))
    later = save(tmp_path, "day;sum;n\n01/02/1970;1,234;-999\n", "later.csv")
    assert apply(encoding, later) == [[1, 1.234, 4, 1]]


def test_a_file_and_the_frame_that_pandas_makes_of_it_agree_both_ways(tmp_path):
    path = save(tmp_path, "n,job\n1, clerk\n2, ?\n3, cook\n4, clerk\n")
    frame = pd.read_csv(path)
    for training in (path, frame):
        encoding = learn_encoding(as_table(training), rule=EVERY_LEVEL)
        assert apply(encoding, path) == apply(encoding, frame)


def test_an_empty_last_column_of_a_file_without_a_header_keeps_its_place(tmp_path):
    training = read_table(save(tmp_path, "a,1,2\nb,3,4\na,5,6\n"), header=False)
    encoding = learn_encoding(as_table(training), ColumnRoles(target=0))
    assert apply(encoding, save(tmp_path, "7,\n", "later.csv")) == [[7, 4]]


def test_a_fault_in_a_column_that_is_not_used_is_no_fault(encoding, tmp_path):
    later = save(tmp_path, "size,colour,day\n2,red,01/02/2024\n")
    assert apply(encoding, later) == [[2, 0, 0, 0, 1]]


def test_a_later_column_of_the_wrong_kind_is_named(encoding):
    with pytest.raises(Error, match="row 0, column 'size': 'big' is not a number"):
        apply(encoding, {"size": ["big"], "colour": ["red"]})
    with pytest.raises(Error, match="'size' should hold numbers"):
        apply(encoding, {"size": np.array(["2024"], "datetime64[Y]"), "colour": ["red"]})


def test_a_stray_word_among_numeric_labels_is_not_a_class(tmp_path):
    with pytest.raises(Error, match="line 4, column 'y': 'l'"):
        encoded(save(tmp_path, "x,y\n1,0\n2,1\n3,l\n4,0\n"), target="y")


def test_an_unknown_column_gets_a_suggestion():
    with pytest.raises(Error, match=r"no column 'color'\. Did you mean 'colour'"):
        encoded(TRAINING, group_column="color")


@pytest.mark.parametrize(
    "feature",
    [Feature("b", "number"), Feature("a", "code")],
)
def test_an_inconsistent_encoding_is_refused(feature):
    with pytest.raises(Error, match="invalid feature"):
        Encoding((Source("a", "number"),), (feature,))


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "number", "fill": np.nan},
        {"kind": "code", "is_float32": True},
        {"kind": "code", "indicated": (0,), "shares": (1.5,)},
        {"kind": "rank"},
        {"kind": "rank", "knots": (1.0, 0.0), "heights": (0.0, 1.0)},
    ],
)
def test_an_impossible_feature_is_refused(fields):
    with pytest.raises(Error, match="not valid"):
        Feature("a", **fields)
