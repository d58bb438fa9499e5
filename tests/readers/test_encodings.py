"""Bytes to text: each documented encoding is read, and no other is misread in silence."""

import codecs
import io
import subprocess
import sys
import warnings

import pytest

import dpplc
from dpplc.readers.byte_source import HEAD_BYTES, ByteSource
from tests.support.tables import save

pytestmark = pytest.mark.filterwarnings("error")

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
PLAIN = "word,n\n" + "plain,1\n" * 10_000


def words(content, **options):
    return dpplc.read_table(io.BytesIO(content), **options)["word"].tolist()


def transcoded(content, size):
    with warnings.catch_warnings(action="ignore", category=dpplc.DataWarning):
        return b"".join(ByteSource(io.BytesIO(content)).text(size, None)).decode()


@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["no mark", "mark"])
@pytest.mark.parametrize("word", ["plain", "Köln", "±5 €", "Москва", "上海", "😀"])
@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_unicode_is_read_with_no_warning(encoding, mark, word, ending):
    text = f"{mark}word,n{ending}" + f"{word},-1.5{ending}" * 3
    assert words(text.encode(encoding)) == [word] * 3


@pytest.mark.parametrize(
    "word",
    [
        "é",
        "sí",
        "crème brûlée",
        "ação",
        "±5\xa0€",
        "°C",
        "£ each",
        "Þórshöfn",
        "ääni",
        "l’été – «oui»",
    ],
)
@pytest.mark.parametrize("start", ["word,n\n", PLAIN], ids=["early", "late"])
def test_windows_1252_is_read_with_a_warning_unless_it_is_named(word, start):
    content = f"{start}{word},2\n".encode("cp1252")
    with pytest.warns(dpplc.DataWarning, match="read as Windows-1252; --encoding"):
        assert words(content)[-1] == word
    assert words(content, encoding="cp1252")[-1] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", *WIDE, "cp1252"])
@pytest.mark.parametrize("size", [1, 2, 3, 64])
def test_a_chunk_may_end_anywhere_in_the_first_accent(encoding, size):
    accents = "éa»" if encoding == "cp1252" else "😀é😀"
    at_boundary = HEAD_BYTES // (len("11".encode(encoding)) - len("1".encode(encoding)))
    for n_before in range(at_boundary - 5, at_boundary + 5):
        for end in ("", ",1\n"):
            text = PLAIN[:n_before] + accents + end
            assert transcoded(text.encode(encoding), size) == text


def test_a_last_byte_that_could_begin_a_utf8_character_is_windows_1252():
    with pytest.warns(dpplc.DataWarning):
        assert words(b"n,word\n1,caf\xe9") == ["café"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *[("cp1251", word) for word in ("да", "Москва")],
        *[("cp1253", "ναι"), ("cp1255", "כן"), ("cp1256", "نعم"), ("cp874", "ใช่")],
        *[("koi8_r", "нет"), ("euc_kr", "서울"), ("big5", "台北"), ("cp1250", "šťastný")],
        *[("shift_jis", word) for word in ("はい", "東京、大阪")],
        *[("gbk", word) for word in ("是", "上海")],
    ],
)
@pytest.mark.parametrize(
    "start", ["word,n\n", PLAIN, "word,°C\n" + PLAIN[7:]], ids=["early", "late", "after a sign"]
)
def test_another_code_page_asks_for_its_encoding(encoding, word, start):
    start = start if "°".encode(encoding, "ignore") == b"\xb0" else start.replace("°", "")
    content = f"{start}{word},2\n".encode(encoding)
    with pytest.raises(dpplc.Error, match="--encoding"):
        words(content)
    assert words(content, encoding=encoding)[-1] == word


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"é{PLAIN}".encode() + b"\xe9,1\n", "not text in utf-8"),
        (PLAIN.encode("utf-16")[:-1], "not text in utf-16"),
        (codecs.BOM_UTF16_LE + b"a\x00\x00\xd8b\x00\n\x00", "not a table"),
    ],
    ids=["two encodings", "cut short", "half a pair"],
)
def test_bytes_that_do_not_fit_the_encoding_are_refused(content, message):
    with pytest.raises(dpplc.Error, match=f"{message}.*--encoding"):
        words(content)


@pytest.mark.parametrize("row", ["ab\0\0,1\n", "ab,1\0\0\0\n", "ab,1\n"])
def test_padding_with_nuls_is_not_taken_for_a_wide_encoding(row):
    assert words(f"word,n\n{row * 50}\0\0\0".encode()) == ["ab"] * 50


def test_svmlight_is_decoded_as_other_text_is(tmp_path):
    path = save(tmp_path, "été 1:2\nhiver 2:3\n".encode("cp1252"), "seasons.svm")
    with pytest.warns(dpplc.DataWarning, match="seasons.svm"):
        table = dpplc.read_table(path)
    assert table["label"].tolist() == ["été", "hiver"]
    assert len(table.notes) == 1


def test_utf8_with_iso_dates_needs_neither_library(tmp_path):
    path = save(tmp_path, "town,day\nKöln,2024-01-31\n12 Main St 14,2024-02-01 10:00\n")
    script = "import sys, dpplc; dpplc.read_table(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"charset_normalizer", "dateutil"} & set(loaded)
