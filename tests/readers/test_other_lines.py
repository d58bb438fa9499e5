"""Lines that are not data, and dialects: read rightly and told, or refused with the flag."""

import io
import warnings

import pytest

import dpplc
from dpplc.readers.files import TableFile
from tests.support.columns import apply, fit

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "shop,sold,y\n"
ROWS = "".join(f"s{k % 3},{k}.5,{k % 2}\n" for k in range(12))
SOLD = [k + 0.5 for k in range(12)]


def read(text, **options):
    return dpplc.read_table(io.StringIO(text), **options)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (HEADER + ROWS + "Total,72,6\n", "as totals, from line 14.*--skip-footer"),
        (HEADER + ROWS + "\nGRAND TOTAL,72,\n\nSource: the till\n", "as totals|as a footer"),
        (HEADER + ROWS.replace("s0,3", "Subtotal,4.5,\ns0,3") + "Subtotal,67.5,\n", "2 lines as"),
        (HEADER + ROWS.replace("s0,6", "Total,18,3\ns0,6") + "Total,54,3\n", "2 lines as totals"),
        (HEADER + ROWS + "\nSource: the till\nProvisional\n", "2 lines as a footer"),
        (HEADER + ROWS + ",,\nSource: the till,,\n", "1 line as a footer"),
        (HEADER + ROWS.replace("s0,6", HEADER + "s0,6"), "repeated header, from line 8"),
        (HEADER + ",kg,\n" + ROWS, "line 2, .* as a second header"),
        (HEADER + "Name of shop,Sold in 2024,Came back\n" + ROWS, "as a second header"),
    ],
)
def test_lines_are_skipped_and_that_is_told_at_the_callers_line(text, told):
    with pytest.warns(dpplc.DataWarning, match=told) as caught:
        assert read(text)["sold"].tolist() == SOLD
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("text", "fault", "options"),
    [
        (
            ROWS + "Source: the till\nProvisional\n",
            "footer, give 2 as --skip-footer",
            {"skip_footer": 2},
        ),
        (ROWS + '"Source\n\n', "opens a quote", {"skip_footer": 1}),
        (ROWS.replace("s0,6", '# new "till\ns0,6'), "comment, give # as", {"comment": "#"}),
        (ROWS.replace("s1,1.", '"s1,1.').replace("s2,8", 's2",8'), "8 lines", {"quote": "none"}),
        (ROWS.replace("s1,1.", '"s1,1.').replace("s2,2", 's2",2'), "2 lines", {"quote": "none"}),
        (ROWS.replace("s1,", "Subtotal,"), "does not sum.*--skip-footer", {"skip_footer": 0}),
        (ROWS.replace("s1,1.", '"s1,1.'), "give none as --quote", {"quote": "none"}),
        (ROWS.replace("s1,1.", "'s,1',1."), "has 4 cells", {"quote": "'"}),
        (ROWS.replace("s1,1.", "s\\,1,1."), "backslash", {"escape": "\\"}),
        (ROWS.replace("s1,1.", '"5\\"",1.'), "backslash", {"escape": "\\"}),
    ],
)
def test_a_refusal_names_the_flag_that_reads_the_file(text, fault, options):
    with pytest.raises(dpplc.Error, match=fault):
        read(HEADER + text)
    assert read(HEADER + text, **options)["sold"].tolist() == SOLD


@pytest.mark.parametrize("above", ["", "Sales\n\n"])
@pytest.mark.parametrize("header", [HEADER + "Response,1,Response\n", "shop,,y\n,sold,Response\n"])
def test_a_header_of_a_stated_number_of_rows(above, header):
    with warnings.catch_warnings(action="ignore"):
        table = read(above + header + ROWS, header_rows=2)
    assert (table.names, table["sold"].tolist()) == (("shop", "sold", "y"), SOLD)


@pytest.mark.parametrize("place", [3, 9_000])
def test_a_remark_beside_the_table_moves_no_name_and_is_no_column(place):
    rows = "".join(f"{k + 1},{k % 2},{'ask again' * (k == place)}\n" for k in range(10_000))
    with pytest.warns(dpplc.DataWarning, match="1 remark beside the table.*'ask again'"):
        table = read("serial,sick,\n" + rows)
    assert (table.names, table["sick"][:3].tolist()) == (("serial", "sick"), [0, 1, 0])


def test_an_unnamed_column_that_a_model_needs_is_one_however_few_its_values():
    later = io.StringIO("a,b,c,\n" + "1,1,1,\n" * 20 + "2,2,2,6\n")
    assert apply(io.StringIO("a,b,c,\n1,1,1,5\n2,2,2,7\n"), later)[-1] == [2, 2, 2, 6]


def test_a_shop_named_total_is_data():
    assert len(read(HEADER + "Total,1,0\n" + ROWS + "Total,2,1\n")) == 14
    assert len(read("part,year\n" + "Urban,2024\nTotal,2024\n" * 5)) == 10
    assert len(read(HEADER + ROWS + "Total,2,1\n", skip_footer=0)) == 13


@pytest.mark.parametrize("size", [7, 1000])
def test_comments_and_footers_do_not_depend_on_the_batches(size):
    text = HEADER + (ROWS + "# a, b\r\n") * 600 + "one\ntwo\n"
    file = TableFile(io.StringIO(text)).with_options(comment="#", skip_footer=2)
    assert sum(map(len, file.batches(size))) == 7200


@pytest.mark.parametrize("n_copies", [590, 595, 596, 597, 700, 2000])
def test_the_end_of_a_long_file_is_seen_wherever_its_last_chunk_begins(n_copies):
    file = TableFile(io.StringIO(HEADER + ROWS * n_copies + "Total,1,2\n\nSource: the till\n"))
    with pytest.warns(dpplc.DataWarning, match="as totals|as a footer"):
        assert sum(map(len, file.batches(2**14))) == 12 * n_copies


def test_escaped_quotes_are_recognised_and_a_path_is_not_one():
    with pytest.warns(dpplc.DataWarning, match="--escape"):
        table = read('a,b\n"say \\"hi\\", ok",1\n\\N,2\n')
    assert table["a"].tolist() == ['say "hi", ok', None]
    assert read('a,b\n"C:\\tmp\\",1\n')["a"].tolist() == ["C:\\tmp\\"]


@pytest.mark.parametrize("labels", [["1", "2", "3"], ["Fiat 128", "Volvo", "Lotus"]])
def test_the_row_names_of_r(labels):
    text = '"x" "y"\n' + "".join(f'"{label}" {k}.5 "no"\n' for k, label in enumerate(labels))
    with pytest.warns(dpplc.DataWarning, match="row names"):
        table = read(text)
    assert table.names[1:] == ("x", "y")
    assert table["x"].tolist() == [0.5, 1.5, 2.5]


def test_arff_is_refused_by_name_and_the_advice_works():
    text = "% a\n@RELATION r\n@attribute x real\n@attribute y {a,'b,c'}\n@data\n1,a\n2,'b,c'\n"
    with pytest.raises(dpplc.Error, match="is ARFF"):
        read(text)
    table = read(text, format="csv", header=False, quote="'", skip_rows=5)
    assert table["col2"].tolist() == ["a", "b,c"]


@pytest.mark.parametrize("options", [{"quote": "ab"}, {"escape": '"'}, {"skip_footer": -1}])
def test_bad_signs(options):
    with pytest.raises(dpplc.Error, match="must"):
        read(HEADER + ROWS, **options)


@pytest.mark.parametrize("limit", [None, "1GB"])
@pytest.mark.parametrize(
    ("above", "below", "flag", "kept"),
    [("Response,Response\n", "", "header_rows", 1), ("", "all,n=90\n", "skip_footer", 0)],
)
def test_a_class_of_one_row_at_either_end_may_not_be_data(above, below, flag, kept, limit):
    text = "cycles,car\n" + above + "yes,no\nno,yes\nno,no\n" * 30 + below
    warnings.simplefilter("ignore")
    with pytest.raises(dpplc.Error, match=f"Only the .* row .* {kept + 1} as --{flag[:4]}"):
        fit(io.StringIO(text), "car", memory_limit=limit)
    assert fit(read(text, **{flag: kept + 1}), "car").classes.tolist() == ["no", "yes"]
    assert len(fit(read(text, **{flag: kept}), "car").classes) == 3
