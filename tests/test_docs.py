"""Every code block of the README and the docs runs, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dpplc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These make the environment that the tests run in, so they are checked and not run again.
SET_UP = re.compile(r"^(ci/\w+).*$", re.MULTILINE)
SHOWN_ONLY = {"text", "json"}


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def script_of(page):
    """One Python program that runs a page's blocks in order."""
    lines = ["import subprocess as _subprocess"]
    for language, code in blocks_of(page):
        if language == "python":
            lines.append(code)
        elif language == "sh":
            assert all(os.access(ROOT / script, os.X_OK) for script in SET_UP.findall(code))
            lines.append(f"_subprocess.run(['sh', '-ec', {SET_UP.sub('', code)!r}], check=True)")
        else:
            assert language in SHOWN_ONLY, f"a block of {language!r} is not run"
    return "\n".join(lines)


@pytest.mark.skipif(os.name != "posix", reason="the shell blocks are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path):
    tools, work = tmp_path / "bin", tmp_path / "work"
    tools.mkdir()
    work.mkdir()
    for name, arguments in (("dpplc", "-m dpplc"), ("python", "")):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    environment = {
        **os.environ,
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(dpplc.__file__).parents[1]),
        "MPLBACKEND": "Agg",
    }
    result = subprocess.run(
        [sys.executable, "-c", script_of(page)],
        cwd=work,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        if file.startswith("../dpplc/") and not (ROOT / "dpplc").exists():
            continue  # a wheel is tested without the source
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.skipif(not (ROOT / "dpplc").exists(), reason="a wheel is tested without the source")
@pytest.mark.parametrize("page", ["architecture.md", "file-format.md", "export.md"])
def test_the_source_files_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    paths = re.findall(r"`(\w+/[\w/]*(?:\.pyx?)?)`", text)
    package = Path(dpplc.__file__).parent
    known = [path.as_posix() for root in (package, ROOT / "tests") for path in root.rglob("*")]
    known += [path.as_posix() for name in ("ci", "benchmarks") for path in (ROOT / name).iterdir()]
    ends = ["/" + path.rstrip("/") for path in paths]
    assert [end for end in ends if not any(path.endswith(end) for path in known)] == []
