"""Runs the command line in this process."""

import contextlib
import csv
import io
import os
from dataclasses import dataclass

from dpplc.cli import main

QUICK = ["--n-parses", "1", "--n-draws", "40", "--n-warmup", "10", "--seed", "0", "-j", "1"]


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out.replace(os.linesep, "\n")

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out, newline="")))


def attempt(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def run(*arguments):
    outcome = attempt(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(*arguments):
    """The one line that a failing command prints."""
    outcome = attempt(*arguments)
    assert outcome.status in (1, 2)
    assert outcome.out == ""
    (line,) = outcome.err.splitlines()
    return line


def fitted(data, *flags):
    """The path of a model fitted to the file."""
    model = data.with_suffix(".dpplc")
    run("fit", data, "-o", model, *QUICK, *flags)
    return model
