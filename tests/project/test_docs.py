"""The manual's examples run, and its reference pages leave nothing out."""

import doctest
import pkgutil
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.cli import COMMANDS
from scorefuse.methods.registry import method_class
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
    own_data = "default_rng" in page.read_text()
    tutorial_table = blocks(ROOT / "docs" / "tutorial.md")[0]
    for language, code in blocks(page) if own_data else [tutorial_table, *blocks(page)]:
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, told = cli(*arguments)
            assert (program, status) == ("scorefuse", 0), f"{line}\n{told}"


def test_docstring_examples_run(tmp_path, monkeypatch):
    """They may use `X`, `y`, `table` and `model` without making them."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.4
    X, other = ({"face": rng.normal(3 * y), "voice": rng.normal(2 * y)} for _ in range(2))
    model = sf.FusionClassifier("logistic").fit(other, y).model_
    model.save("model.json")
    names = {"sf": sf, "X": X, "y": y, "table": pl.DataFrame({**X, "label": y}), "model": model}
    found = [
        each.name for each in pkgutil.walk_packages(sf.__path__, "scorefuse.") if "__main__" not in each.name
    ]
    results = [doctest.testmod(import_module(name), extraglobs=names) for name in found]
    assert sum(each.attempted for each in results) > 30
    assert not any(each.failed for each in results)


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


def test_every_method_and_its_options_are_in_the_manual():
    pages = ("choosing.md", "rules.md", "methods.md", "adaptive-methods.md", "ranking.md", "paper.md")
    named = set(re.findall(r"`([\w-]+)[`=]", "".join(map(manual, pages))))
    options = {option.name for name in sf.methods.names() for option in fields(method_class(name))}
    assert {*sf.methods.names(), *options} - named == set()


def test_every_form_is_in_the_manual():
    forms = {kind: form for kind, form in known_forms().items() if form.__module__.startswith("scorefuse")}
    rows = dict(re.findall(r"^\| `([a-z-]+)` \|(.*)", manual("model-file.md"), flags=re.MULTILINE))
    for kind, form in forms.items():
        assert all(f"`{field}`" in rows[kind] for field in form.model_fields), kind
