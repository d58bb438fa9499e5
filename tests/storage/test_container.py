import datetime as dt
import pickle
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from dpplc.errors import Error
from dpplc.storage import container
from dpplc.storage.container import from_bytes, read_container, to_bytes, write_container
from tests.support.containers import seal, split

NEXT = container.FORMAT_VERSION + 1
GOOD = to_bytes("model", {"weights": np.arange(6.0), "sizes": np.arange(3), "name": "é"})

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(exclude_categories=["Cs"]))
    | st.dates()
    | st.datetimes().map(lambda moment: moment.replace(fold=0))
)
DTYPES = (
    npst.boolean_dtypes()
    | npst.integer_dtypes()
    | npst.unsigned_integer_dtypes()
    | npst.floating_dtypes()
    | npst.datetime64_dtypes()
    | npst.timedelta64_dtypes()
    | npst.unicode_string_dtypes()
    | npst.byte_string_dtypes()
)


def round_trip(value):
    return from_bytes(to_bytes("model", {"value": value}), "model", "data")["value"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.recursive(SCALARS, lambda s: st.tuples(s, s) | st.dictionaries(st.text(), s, max_size=3)))
def test_plain_values_come_back(value):
    assert repr(round_trip(value)) == repr(value)


@settings(derandomize=True, deadline=None, database=None)
@given(npst.arrays(DTYPES, npst.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_arrays_come_back(array):
    found = round_trip(array.T)
    assert found.dtype == array.dtype.newbyteorder("=")
    assert found.flags.c_contiguous
    np.testing.assert_array_equal(found, array.T)


def test_unusual_values_keep_their_type():
    zoned = dt.datetime(2020, 1, 2, tzinfo=dt.UTC)
    items = (("a", 1), np.float32(0.1), "\udc80\0", zoned, np.datetime64("2020-01"), 2**80)
    assert repr(round_trip(items)) == repr(items)


def test_other_objects_are_refused_before_the_file_is_touched(tmp_path):
    with pytest.raises(Error, match=r"Cannot save .* a range"):
        write_container(tmp_path / "model", "model", {"value": range(3)})
    assert not list(tmp_path.iterdir())


def test_every_cut_is_named_as_one():
    for length in range(1, len(GOOD)):
        with pytest.raises(Error, match="data is cut short"):
            from_bytes(GOOD[:length], "model", "data")


def test_every_flipped_bit_is_noticed():
    for bit in range(8 * len(GOOD)):
        damaged = bytearray(GOOD)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(Error, match=r"^data "):
            from_bytes(bytes(damaged), "model", "data")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "is not a dpplc model"),
        (pickle.dumps({}), "is not a dpplc model"),
        (GOOD.replace(b"\r\n", b"\n"), "is a dpplc model that was copied as text"),
        (GOOD[:-1], "is cut short"),
        (GOOD + b"\n", "is corrupt"),
        (GOOD.replace(b"weights", b"heights"), "is corrupt: its checksum"),
        (seal(*split(GOOD), version=NEXT), f"has format version {NEXT}, newer .* Upgrade"),
        (to_bytes("checkpoint", {}), "is not a valid dpplc model. It holds a checkpoint"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_its_fault(data, message, tmp_path):
    path = tmp_path / "bad.dpplc"
    path.write_bytes(data)
    with pytest.raises(Error, match=f"bad.dpplc {message}"):
        read_container(path, "model")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(Error, match=f"Cannot read .*{path.name}"):
            read_container(path, "model")


def one_array(dtype, shape, content):
    stored = zlib.compress(content)
    block = {"dtype": dtype, "shape": shape, "deflated": True, "size": len(stored)}
    return seal({"kind": "model", "content": {"a": {"array": 0}}, "arrays": [block]}, stored)


@pytest.mark.parametrize(
    ("dtype", "shape", "content", "message"),
    [
        ("|O", [1], bytes(8), "cannot be stored"),
        ("<f8", [-1], bytes(8), "has shape"),
        ("<f8", [2], bytes(8), "does not have 16 bytes"),
        ("|b1", [1], b"\2", "booleans"),
        ("<U1", [1], b"\xff" * 4, "not a character"),
        ("<f8", [2**31], b"", "the limit is"),
        ("<f8", [1], bytes(2**24), "does not have 8 bytes"),
    ],
    ids=range(7),
)
def test_a_bad_array_is_refused_in_little_memory(dtype, shape, content, message):
    data = one_array(dtype, shape, content)
    tracemalloc.start()
    try:
        with pytest.raises(Error, match=message):
            from_bytes(data, "model", "data")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_what_could_not_be_read_is_not_written():
    huge = np.broadcast_to(0.0, container.MAX_UNPACKED_BYTES // 8 + 1)
    with pytest.raises(Error, match=r"the limit is .*compact"):
        to_bytes("model", {"weights": huge})
