"""No command, and no save, replaces a file by surprise."""

import sys

import pytest

import dpplc
from tests.support.commands import QUICK, refusal, run
from tests.support.tables import as_parquet, customers, save


def test_a_model_replaces_only_a_model_or_an_empty_file(data, model, tmp_path):
    other = save(tmp_path, data.read_bytes(), "test.csv")
    assert "other than a dpplc model" in refusal("fit", data, "--target", "label", "-o", other)
    with pytest.raises(dpplc.Error, match="other than a dpplc model"):
        dpplc.load(model).save(other)
    assert other.read_bytes() == data.read_bytes()
    for content in b"", model.read_bytes(), model.read_bytes()[:10]:
        dpplc.load(model).save(path := save(tmp_path, content, "m"))
        assert path.read_bytes() == model.read_bytes()


def test_a_checkpoint_is_not_replaced(data, model, tmp_path):
    fit, checkpoint = ["fit", data, "--target", "label", *QUICK, "-o"], tmp_path / "run"
    run(*fit, tmp_path / "m", "--checkpoint", checkpoint)
    assert "other than a dpplc model" in refusal(*fit, checkpoint)
    assert "holds a dpplc checkpoint" in refusal("predict", model, data, "-o", checkpoint)
    assert "holds a dpplc model" in refusal("predict", model, data, "-o", tmp_path / "m")


def test_standard_input_and_the_files_of_a_folder_are_inputs(data, model, tmp_path, monkeypatch):
    part = save(tmp_path, as_parquet(customers()), "part.parquet")
    assert "also an input" in refusal("predict", model, tmp_path, "-o", part)
    copy = save(tmp_path, data.read_bytes())
    with copy.open() as source:
        monkeypatch.setattr(sys, "stdin", source)
        assert "also an input" in refusal("predict", model, "-", "-o", copy)
    assert copy.read_bytes() == data.read_bytes()


@pytest.mark.parametrize("to", ["json", "sql", "c", "h", "onnx"])
def test_an_export_with_no_name_replaces_only_an_export(to, model, tmp_path):
    model = save(tmp_path, model.read_bytes(), "churn.dpplc")
    mine = save(tmp_path, "my own work", f"churn.{to}")
    assert "is not an export" in refusal("export", model, "--to", to)
    run("export", model, "-o", mine)
    run("export", model, "--to", to)


@pytest.mark.parametrize(
    "copy",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\r\n", b"\n"),
        lambda data: data.decode("latin-1").encode(),
    ],
)
def test_a_model_that_was_copied_as_text_says_so(copy, model, tmp_path):
    with pytest.raises(dpplc.Error, match=r"copied as text.*binary mode"):
        dpplc.load(save(tmp_path, copy(model.read_bytes())))
