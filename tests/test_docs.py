"""Runs the examples of each page in order, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(toml|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if named := re.match(r"# (\S+\.(?:toml|py))\n", code):  # its first line names the file
            Path(named[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                cli(*shlex.split(line.removeprefix("$ specklekit ")))
