"""The README and the docs: their code runs and prints what they show, and their links lead on.

After a change to the fit, ``DPPLC_REFRESH_DOCS=1 pytest tests/test_docs.py`` rewrites the output.
"""

import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import dpplc
from dpplc.cli import main
from dpplc.features.notation import SPREADSHEET_ERRORS, USUAL_MISSING
from dpplc.options import FitOptions
from tests.support.excerpts import agree, refreshed

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# These make the environment that the tests run in, so they are checked and not run again.
SET_UP = re.compile(r"^(ci/\w+).*$", re.MULTILINE)
ONLY_COMMANDS = re.compile(r"(dpplc [^<>|&$\n]+\n)+")
SHOWN_ONLY = {"text", "json"}
REFRESH = "DPPLC_REFRESH_DOCS"
needs_source = pytest.mark.skipif(
    not (ROOT / "dpplc").exists(), reason="a wheel is tested without the source"
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def has_code(page):
    return any(language not in SHOWN_ONLY for language, _ in blocks_of(page))


def run_shell(code):
    """Run a block. Plain dpplc commands need no shell, and so no new Python for each line."""
    if ONLY_COMMANDS.fullmatch(code):
        for line in code.splitlines():
            assert main(shlex.split(line)[1:]) == 0, line
    else:
        assert all(os.access(ROOT / script, os.X_OK) for script in SET_UP.findall(code))
        subprocess.run(["sh", "-ec", SET_UP.sub("", code)], check=True, timeout=600)


def check_output(page, shown, printed):
    current = refreshed(shown, printed)
    if os.environ.get(REFRESH):
        page.write_text(page.read_text("utf-8").replace(shown, current), "utf-8")
    else:
        assert agree(shown, current), f"Set {REFRESH}=1 to show what is printed now:\n{current}"


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Work in an empty folder, with this dpplc and this Python on the path."""
    tools, work = tmp_path / "bin", tmp_path / "work"
    tools.mkdir()
    work.mkdir()
    for name, arguments in (("dpplc", "-m dpplc"), ("python", "")):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(dpplc.__file__).parents[1]))
    monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} -O0 -g0")
    monkeypatch.syspath_prepend(work)
    monkeypatch.chdir(work)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.skipif(os.name != "posix", reason="the shell blocks are for a POSIX shell")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", list(filter(has_code, PAGES)), ids=name_of)
def test_code_blocks_run_and_print_what_is_shown(page, capfd):
    names = {"__name__": "__main__"}
    for language, code in blocks_of(page):
        if language == "python":
            exec(compile(code, name_of(page), "exec"), names)
        elif language == "sh":
            run_shell(code)
            importlib.invalidate_caches()  # it may have built a module
        elif language == "output":
            check_output(page, code, capfd.readouterr().out)
        else:
            assert language in SHOWN_ONLY, f"a block of {language!r} is not run"


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("loss 0.51\n...\nslope -1,200 ###\n", True),
        ("loss 0.7\n...\nslope -1,234 ##\n", False),
        ("loss 0.5\n...\nslope 1,234 ##\n", False),
        ("loss 0.5\nslope -1,234 ##\n", False),
        ("loss 0.5\nerrors 3%\n", False),
    ],
)
def test_an_excerpt_must_have_the_words_printed_and_nearly_the_numbers(shown, is_right):
    printed = "title\nloss 0.5\nerror 3%\nslope  -1,234 ##\n"
    assert agree(shown, refreshed(shown, printed)) == is_right


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("CHANGELOG.md")], ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        if ("../dpplc/" in file or file == "CHANGELOG.md") and not (ROOT / "dpplc").exists():
            continue  # a wheel is tested without the source
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name for name in map(name_of, PAGES[1:]) if name not in readme] == []


def test_the_readmes_figures_are_those_measured():
    headline, measured = (
        set(re.findall(r"[\d.,]+×", page.read_text("utf-8")))
        for page in (PAGES[0], DOCS / "measurements.md")
    )
    assert headline <= measured


def test_the_api_page_has_each_option_and_each_methods_signature():
    text = (DOCS / "api.md").read_text("utf-8")
    assert [option.name for option in fields(FitOptions) if f"`{option.name}`" not in text] == []
    for name, method in inspect.getmembers(dpplc.Model, inspect.isfunction):
        _, *parameters = inspect.signature(method).parameters.values()
        signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert name[0] == "_" or f"`{name}{signature}`" in text or f"`{name}(...)`" in text, name


def test_the_page_on_tables_has_each_word_for_a_gap():
    text = (DOCS / "tables.md").read_text("utf-8").lower()
    assert {word for word in USUAL_MISSING - SPREADSHEET_ERRORS if f"`{word}`" not in text} == set()


@needs_source
@pytest.mark.parametrize(
    "page",
    [
        "export.md",
        *(f"development/{name}.md" for name in ("architecture", "file-format", "fitting")),
    ],
)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`(\w+/[\w/]*(?:\.pyx?)?)`", (DOCS / page).read_text("utf-8"))
    roots = Path(dpplc.__file__).parent, ROOT / "tests", DOCS, ROOT / "ci", ROOT / "benchmarks"
    known = [path.as_posix() for root in roots for path in root.rglob("*")]
    ends = ["/" + path.rstrip("/") for path in paths]
    assert [end for end in ends if not any(path.endswith(end) for path in known)] == []
