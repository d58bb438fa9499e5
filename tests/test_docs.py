"""The README and the docs: their code runs and prints what they show, and their links lead on."""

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

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# These make the environment that the tests run in, so they are checked and not run again.
SET_UP = re.compile(r"^(ci/\w+).*$", re.MULTILINE)
ONLY_COMMANDS = re.compile(r"(dpplc [^<>|&$\n]+\n)+")
SHOWN_ONLY = {"text", "json", "output"}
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


def words_of(text):
    """Numbers and bars move with every change to the fit, so only words are compared."""
    return " ".join(re.findall(r"[^\W\d]{2,}", text))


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
        else:
            assert language in SHOWN_ONLY, f"a block of {language!r} is not run"
    printed = capfd.readouterr().out
    for shown in (code for language, code in blocks_of(page) if language == "output"):
        assert re.search(".*".join(map(words_of, shown.split("..."))), words_of(printed)), printed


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
