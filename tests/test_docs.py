"""Each page's `python` blocks, and the nnport commands in its `sh` blocks, run in order as in a clone."""

import re
import shlex
import shutil

import pytest

from tests.commands import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "CHANGELOG.md"]


def program(page):
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            yield block
            continue
        for command in re.findall(r"(?:^|/bin/)nnport (.*)", block.replace("\\\n", ""), re.M):
            yield f"assert main({shlex.split(command, comments=True)}) == 0, {command!r}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(program(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run = python("-c", "\n".join(["from nnport.converter.cli import main", *program(page)]), cwd=tmp_path)
    assert run.status == 0, run.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_refers_to_exists(page):
    text = page.read_text(encoding="utf-8")
    linked = [page.parent / link for link in re.findall(r"\]\(([\w./-]+\.md)", text)]
    named = [ROOT / path for path in re.findall(r"`((?:nnport|tests|examples|benchmarks)/[\w./]*)`", text)]
    assert [path for path in linked + named if not path.exists()] == []


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT).as_posix()})" in PAGES[0].read_text(encoding="utf-8") for page in PAGES[1:])
