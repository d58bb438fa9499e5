"""demo, summary, plot and export, and the frame around all commands."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

import dpplc
from dpplc.cli import main
from tests.support.commands import refusal, run


def test_the_demo_finds_three_pieces_and_beats_a_hyperplane(tmp_path):
    out = run("demo", "--save-data", path := tmp_path / "demo.csv").out
    plane, compact, full, truth = map(float, re.findall(r"([\d.]+)%", out))
    assert "Found 3 pieces" in out
    assert max(compact, full) < truth + 1 < plane / 3
    assert dpplc.read_table(path).names == ("east", "north", "label")


def test_summary(model):
    out = run("summary", model, "--level", "0.5", "--columns").text
    assert out.startswith(dpplc.load(model).summary(level=0.5))
    assert "member  boolean" in out
    assert str(dpplc.load(model).diagnostics()) in run("summary", model, "--diagnostics").out
    assert "--level" in refusal("summary", model, "--level", "90")


def test_plot(data, model, tmp_path):
    run("plot", model, data, "-o", picture := tmp_path / "all.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
    flags = ["--kind", "boundary", "--features", "amount", "rate", "--label", "no"]
    run("plot", model, data, *flags, "-o", drawing := tmp_path / "one.svg")
    assert "<svg" in drawing.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "p.doc"], "Cannot draw a .doc"),
        (["-o", "p.png", "--kind", "boundary"], "Name a DATA file"),
        (["-o", "p.png", "--label", "maybe"], "'maybe'"),
    ],
)
def test_a_plot_that_cannot_be_drawn(flags, message, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in refusal("plot", model, *flags)
    assert not any(tmp_path.iterdir())


def test_export_to_a_file_beside_the_model_or_to_standard_output(model, tmp_path):
    printed = run("export", model, "--compact", "--to", "json", "-o", "-").out
    run("export", model, "--compact", "-o", named := tmp_path / "m.json")
    run("export", model, "--compact", "--to", "json")
    assert json.loads(printed)
    assert printed.encode() == named.read_bytes() == model.with_suffix(".json").read_bytes()
    assert "--to" in refusal("export", model)


@pytest.mark.parametrize(
    "command", ["demo", "fit", "predict", "evaluate", "summary", "plot", "export"]
)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: dpplc {command}")


def test_a_wrong_command_is_one_line():
    assert "See 'dpplc --help'" in refusal("train")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes and signals")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_no_files_and_no_traceback(sent, status, model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = [sys.executable, "-m", "dpplc", "predict", model, pipe, "-o", tmp_path / "out"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A shell makes a background job ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with pipe.open("wb") as writer:
        # More than a pipe holds, so the command is reading by the time this returns.
        writer.write(b"\n" * 2**20)
        process.send_signal(sent)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert list(tmp_path.iterdir()) == [pipe]
