"""The manual's examples run, and its reference pages leave nothing out."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import scorefuse as sf
from scorefuse.cli import COMMANDS
from scorefuse.model.forms.base import known_forms

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def manual(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, told = cli(*arguments)
            assert (program, status) == ("scorefuse", 0), f"{line}\n{told}"


def test_the_site_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "--site-dir", tmp_path]
    assert subprocess.run(command, cwd=ROOT).returncode == 0
    assert len(list(tmp_path.glob("*/index.html"))) == len(PAGES) - 2


def test_every_public_name_is_in_the_reference():
    assert [name for name in sf.__all__ if getattr(sf, name) and f"sf.{name}" not in manual("api.md")] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_reference(command, cli):
    status, printed, _ = cli(command, "--help")
    options = set(re.findall(r"--[a-z][a-z-]*[a-z]\b", printed))
    assert (status, f"scorefuse {command}" in manual("cli.md")) == (0, True)
    assert {option for option in options if option not in manual("cli.md")} == set()


def test_every_method_and_form_is_in_the_manual():
    assert [name for name in sf.methods.names() if f"`{name}`" not in manual("choosing.md")] == []
    forms = {kind: form for kind, form in known_forms().items() if form.__module__.startswith("scorefuse")}
    rows = dict(re.findall(r"^\| `([a-z-]+)` \|(.*)", manual("model-file.md"), flags=re.MULTILINE))
    for kind, form in forms.items():
        assert all(f"`{field}`" in rows[kind] for field in form.model_fields), kind
