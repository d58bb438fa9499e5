import numpy as np
import pytest

import dpplc
from tests.support.commands import QUICK, attempt, fitted, refusal, run
from tests.support.large import interrupt_at
from tests.support.tables import NAMES, as_csv, customers, save


def test_the_model_is_the_one_that_python_fits(data, model):
    expected = dpplc.fit(data, "label", n_parses=1, n_draws=40, n_warmup=10, random_state=0)
    np.testing.assert_array_equal(
        dpplc.load(model).predict_proba(data), expected.predict_proba(data)
    )


def test_the_report_says_how_each_column_was_read(tmp_path):
    rows = [[f"c{number}", *row] for number, row in enumerate(customers())]
    rows[0][-1] = rows[1][-1] = None
    data = save(tmp_path, "Customers\n" + as_csv(rows, names=["id", *NAMES], date="%d/%m/%Y"))
    done = run("fit", data, "--target", "label", "-o", tmp_path / "m", "--drop", "rate", *QUICK)
    assert done.out.splitlines()[:7] == [
        "id      left out  118 different values, none common: an identifier or free text",
        "amount  number    3 missing",
        "rate    left out",
        "city    category  4 levels; 4 missing",
        "joined  date      day first; 4 missing",
        "member  boolean",
        "label   target",
    ]
    assert "warning: Skipped 1 line above the table: 'Customers'." in done.err
    assert "held-out rows" in done.out
    assert "warning: Left out 2 rows with no label." in done.err


def test_a_kind_can_be_overruled(tmp_path):
    data = save(tmp_path, "a,b,y\n" + "1,5,u\n2,6,v\n3,5,v\n" * 9)
    model = dpplc.load(fitted(data, "--target", "y", "--category", "a,b"))
    assert model.feature_names == ("a=1", "a=2", "a=3", "b=6")


@pytest.mark.parametrize("flags", [["last"], ["6", "--no-header"], ["-1"], ["col6"]])
def test_a_file_without_a_header(flags, data, model, tmp_path):
    bare = save(tmp_path, as_csv(customers(), names=None))
    unlabelled = save(tmp_path, as_csv([row[:-1] for row in customers()], names=None), "new.csv")
    refitted = fitted(bare, "--target", *flags)
    expected = run("predict", model, data).out
    for arguments in [(refitted, bare), (refitted, unlabelled), (refitted, data), (model, bare)]:
        assert run("predict", *arguments).out == expected


def test_svmlight_needs_no_target(tmp_path):
    data = save(tmp_path, "".join(f"{(-1) ** k:+} 1:{(-1) ** k * k} 3:1\n" for k in range(2, 42)))
    assert [row[0] for row in run("predict", fitted(data), data).rows[1:]] == ["1", "-1"] * 20


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "is empty"),
        ("x,y\n", [], "is empty"),
        ("x,y\n1,a\n2,a\n", [], "only one class"),
        ("x,y\n1,a\ninf,b\n", [], "infinite value (inf) at"),
        ("x,y\n1,a\n2\n3,b\n", [], "line 3"),
        ("x,y\n1,a\nz,a\n3,b\n", [], "'z' is not a number. Correct it, list it in --missing, or"),
        ("x,y\n1,0.1\n2,0.2\n3,0.3\n", [], "looks continuous"),
        ("x,z\n1,a\n2,b\n", [], "no column 'y'"),
        ("1,a\n2,b\n", [], "No header was found"),
        ("y\na\nb\n", [], "no column to learn from"),
        ("x,y\n1,a\n2,b\n", ["--group", "y"], "both the labels and the groups"),
        ("x,y\n1,a\n2,b\n", ["--drop", "y"], "cannot be dropped"),
        ("x,g,y\n1,u,a\n2,,b\n", ["--group", "g"], "line 3"),
        (
            "x,y\n1,a\n2,b\n",
            ["--n-parses", "0"],
            '--n-parses: it, if not "auto", must be a whole number',
        ),
        ("x,y\n1,a\n2,b\n", ["--sigma", "wide"], "--sigma"),
        ("x,y\n1,a\n2,b\n", ["--sead", "1"], "unrecognized arguments"),
    ],
)
def test_a_fault_is_one_line_and_leaves_the_old_model(text, flags, message, model, tmp_path):
    old = model.read_bytes()
    data, model = save(tmp_path, text), save(tmp_path, old, "model")
    assert message in refusal("fit", data, "--target", "y", "-o", model, *flags)
    assert model.read_bytes() == old
    assert sorted(tmp_path.iterdir()) == [data, model]


def test_paths_are_checked_before_the_fit(data, tmp_path):
    fit = ["fit", "--target", "label", "-o"]
    assert "no such file" in refusal(*fit, tmp_path / "m", tmp_path / "absent.csv")
    assert "no folder" in refusal(*fit, tmp_path / "absent" / "m", data)
    assert "also an input" in refusal(*fit, data, data)
    assert "--target" in refusal("fit", data, "-o", tmp_path / "m")


def test_ctrl_c_saves_what_was_drawn(data, model, tmp_path):
    with interrupt_at(sweep=24):
        done = attempt("fit", data, "--target", "label", "-o", tmp_path / "m", "--n-jobs", 1)
    assert done.status == 130
    assert "is saved in" in done.err
    assert dpplc.load(tmp_path / "m").interrupted
    finished = save(tmp_path, model.read_bytes(), "finished")
    with interrupt_at(sweep=24):
        done = attempt("fit", data, "--target", "label", "-o", finished, "--n-jobs", 1)
    assert (done.status, finished.read_bytes()) == (130, model.read_bytes())
    assert "is saved in" in done.err
    assert dpplc.load(tmp_path / "finished.interrupted").interrupted


@pytest.mark.parametrize("header", [True, False])
def test_a_column_of_weights(tmp_path, header):
    rng = np.random.default_rng(0)
    weights, x = rng.integers(4, size=200), rng.normal(size=200).round(3)
    lines = [f"{w},{a},{int(a > rng.normal())}\n" for w, a in zip(weights, x, strict=True)]
    data = save(tmp_path, "n,x,y\n" * header + "".join(lines))
    done = run("fit", data, "--target", "last", "--weight", "1", "-o", tmp_path / "m", *QUICK)
    assert done.out.split()[1] == "weight"
    assert f"{weights.sum()} rows" in done.out
    alone = save(tmp_path, "x\n" * header + "".join(f"{a}\n" for a in x), "alone.csv")
    assert run("predict", tmp_path / "m", alone) == run("predict", tmp_path / "m", data)


def test_a_bad_weight_is_named_by_its_line(tmp_path):
    data = save(tmp_path, "n,x,y\n1,0.5,a\n2,0.1,b\nmany,0.7,a\n")
    line = refusal("fit", data, "--target", "y", "--weight", "n", "-o", tmp_path / "m")
    assert "Column 'n' is 'many' at" in line
    assert "line 4" in line


def test_the_hold_out_and_the_weights_are_set_by_flags_and_reported(tmp_path):
    rows = (
        f"c{k // 4},{k % 50},{k * 7 % 11},{1 + k % 3},{'ab'[k * 7 % 11 > 4]}\n" for k in range(200)
    )
    data, path = save(tmp_path, "who,day,x,n,y\n" + "".join(rows)), tmp_path / "m"
    common = "fit", data, "--target", "y", "--weight", "n", "-o", path, *QUICK
    done = run(
        *common, "--hold-out-by", "who", "--weight-kind", "relative", "--positive-class", "a"
    )
    model = dpplc.load(path)
    assert (model.feature_names, model.positive_class) == (("day", "x"), "a")
    assert "Weights: taken as relative weights" in done.out
    assert str(model.holdout()) in done.out
    run(
        *common,
        "--hold-out-latest",
        "day",
        "--weight-kind",
        "relative",
        "--class-weight",
        "balanced",
    )
    assert dpplc.load(path).holdout().n_rows == 48
