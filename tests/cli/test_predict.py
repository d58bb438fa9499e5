import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

import dpplc
from dpplc.cli.output import csv_cell
from tests.support.commands import fitted, refusal, run
from tests.support.tables import NAMES, as_csv, customers, save

SMALL_BATCHES = ["--memory-limit", "1MB"]


def test_the_output_is_the_models_to_the_last_digit(data, model):
    header, *rows = run("predict", model, data, "--interval", "0.8", "--keep", "city").rows
    loaded = dpplc.load(model)
    assert ",".join(header) == "prediction,p_no,p_yes,lower_no,lower_yes,upper_no,upper_yes,city"
    assert [row[0] for row in rows] == loaded.predict(data).tolist()
    assert [row[-1] for row in rows] == [row[2] or "" for row in customers()]
    expected = np.hstack([loaded.predict_proba(data), *loaded.predict_interval(data, 0.8)])
    np.testing.assert_array_equal(np.array([row[1:-1] for row in rows], float), expected)


@pytest.mark.parametrize("label", [None, "yes"])
def test_reasons_are_the_columns_that_speak_most_for_the_class(data, model, label):
    flags = ["--threshold", "0.3", "--reasons", "2", *(["--label", label] if label else [])]
    header, *rows = run("predict", model, data, *flags).rows
    assert header[3:] == ["reason_1", "contribution_1", "reason_2", "contribution_2"]
    loaded = dpplc.load(model)
    assert [row[0] for row in rows] == loaded.predict(data, threshold=0.3).tolist()
    by_class = {each: loaded.explain(data, label=each) for each in loaded.classes}
    for number, row in enumerate(rows):
        found = by_class[label or row[0]]
        ranked = sorted(zip(-found.contributions[number], found.columns, strict=True))[:2]
        expected = [(name, f"{-size:.4g}") if size < 0 else ("", "") for size, name in ranked]
        assert row[3:] == [cell for pair in expected for cell in pair]


def test_the_compact_model_and_a_gzipped_output(data, model, tmp_path):
    run("predict", model, data, "--compact", "-o", path := tmp_path / "out.csv.gz")
    written = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2))
    np.testing.assert_array_equal(written, dpplc.load(model).compact().predict_proba(data))


def test_each_row_gets_one_row_and_an_empty_line_is_not_one(model, tmp_path):
    header = ",".join(NAMES) + "\n"
    assert (
        len(run("predict", model, save(tmp_path, header + ",,,,,no\n,,,,,\n\nNA,,,,,\n")).rows) == 3
    )
    assert run("predict", model, save(tmp_path, header)).out == "prediction,p_no,p_yes\n"


def test_batches_change_nothing_and_unseen_categories_are_counted_once(model, tmp_path):
    rows = customers(6_000)
    for row in rows[::1_000]:
        row[2] = "Oslo"
    data = save(tmp_path, as_csv(rows))
    whole, batched = run("predict", model, data), run("predict", model, data, *SMALL_BATCHES)
    assert whole == batched
    assert len(whole.rows) == 6_001
    assert whole.err.count("Unseen categories in 6 rows of column 'city' ('Oslo')") == 1


def test_a_late_fault_leaves_no_output(model, tmp_path):
    data, old = save(tmp_path, as_csv(customers(6_000)) + "1,2\n"), save(tmp_path, "old", "out")
    assert "the row has 2 cells" in refusal("predict", model, data, *SMALL_BATCHES)
    refusal("predict", model, data, "-o", old, *SMALL_BATCHES)
    assert old.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [data, old]


def test_a_missing_column_and_a_file_that_is_no_model(data, model, tmp_path):
    assert "needs: 'rate'" in refusal("predict", model, save(tmp_path, "amount,city\n1,x\n"))
    assert data.name in refusal("predict", data, model)


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("+cmd|x", "'+cmd|x"),
        ("-2+3", "'-2+3"),
        (" =1", "' =1"),
        ("\tx", '"\'\tx"'),
        ("a;=1", '"a;=1"'),
        ('a"\n=1', '"a""\n=1"'),
        (-1, "-1"),
        (-1.5e-9, "-1.5e-09"),
        ("-7", "-7"),
    ],
)
def test_text_stays_text_and_negative_numbers_stay_numbers(value, cell):
    assert csv_cell(value) == cell


def test_labels_and_names_that_are_formulas(tmp_path):
    data = save(tmp_path, "=x,y\n" + "".join(f"{k},=1+1\n-{k},-1\n" for k in range(5, 25)))
    rows = run("predict", fitted(data, "--target", "y"), data, "--keep", "=x").rows
    assert rows[0] == ["prediction", "p_-1", "p_=1+1", "'=x"]
    assert [(row[0], row[-1]) for row in rows[1:3]] == [("'=1+1", "5"), ("-1", "-5")]


def test_given_groups(tmp_path):
    lines = [
        f"{x},{site},{(x > 0) == (site == 'up')}\n" for x in range(-20, 21) for site in ("up", "7")
    ]
    model = fitted(
        save(tmp_path, "x,site,y\n" + "".join(lines)), "--target", "y", "--group", "site"
    )
    done = run("predict", model, save(tmp_path, "x,site\n9,UP\n9,7\n9,new\n"))
    assert [row[0] for row in done.rows[1:3]] == ["True", "False"]
    assert "Unseen or missing groups in 1 row" in done.err
    renamed = run("predict", model, save(tmp_path, "x,where\n9,7\n"), "--group", "where")
    assert renamed.rows[1] == done.rows[2]


def test_a_model_fitted_on_an_array(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = (X[:, 0] > 0).astype(int)
    dpplc.fit(X, y, n_parses=1, random_state=0).save(model := tmp_path / "m")
    np.savetxt(data := tmp_path / "d.csv", np.c_[y, X], delimiter=",", header="y,a,b")
    assert "matched by position" in refusal("predict", model, data)
    assert len(run("predict", model, data, "--drop", "y").rows) == 81
    assert "--target" in refusal("evaluate", model, data)
    assert json.loads(run("evaluate", model, data, "--target", "y", "--json").out)["error"] < 0.1


def test_evaluate_agrees_with_scikit_learn(model, tmp_path):
    rows = customers(300, seed=1) * 2
    y = [row[-1] for row in rows]
    data = save(tmp_path, as_csv([*rows, [*rows[0][:-1], None]]))
    proba = dpplc.load(model).predict_proba(data)[:-1]
    done = run("evaluate", model, data, "--json", "--threshold", "0.3")
    flagged = np.where(proba[:, 1] >= 0.3, "yes", "no")
    assert json.loads(done.out) == pytest.approx(
        {
            "rows": 600,
            "error": metrics.zero_one_loss(y, np.where(proba[:, 1] > 0.5, "yes", "no")),
            "log_loss": metrics.log_loss(y, proba),
            "auc": metrics.roc_auc_score(y, proba[:, 1]),
            "average_precision": metrics.average_precision_score(y, proba[:, 1], pos_label="yes"),
            "threshold": 0.3,
            "precision": metrics.precision_score(y, flagged, pos_label="yes"),
            "recall": metrics.recall_score(y, flagged, pos_label="yes"),
        }
    )
    assert "1 row with no label" in done.err
    assert run("evaluate", model, data).text.startswith("rows               600\nerror  ")


def test_evaluate_refuses_unknown_labels_and_none(model, tmp_path):
    row = customers(1)[0][:-1]
    assert "'maybe'" in refusal("evaluate", model, save(tmp_path, as_csv([[*row, "maybe"]])))
    assert "no row with a label" in refusal("evaluate", model, save(tmp_path, as_csv([[*row, ""]])))


def test_in_a_pipe_that_closes_early(model):
    command = [sys.executable, "-m", "dpplc", "predict", model, "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(gzip.compress(as_csv(customers() * 100).encode()))
        process.stdin.close()
        assert process.stdout.readline() == b"prediction,p_no,p_yes\n"
        process.stdout.close()
        assert process.stderr.read() == b""
