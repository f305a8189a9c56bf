"""Models saved in format version 1 must open and score as they did. Add files here; never change one."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.model.forms.base import known_forms

FOLDER = Path(__file__).with_name("version_1")
MODELS = sorted(FOLDER.glob("*.json"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_saved_model_scores_as_it_did(path):
    model, trials = sf.load(path), pl.read_csv(FOLDER / "synthetic_trials.csv")
    expected = pl.read_csv(FOLDER / "outputs.csv").filter(model=path.stem)
    assert model.decide(trials).tolist() == expected["decision"].to_list()
    np.testing.assert_allclose(model.score(trials), expected["score"], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(model.llr(trials), expected["llr"], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_nothing_in_it_is_lost(path, tmp_path):
    sf.load(path).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())


def test_every_form_has_a_saved_model():
    saved = {kind for path in MODELS for kind in re.findall(r'"form": "(.+?)"', path.read_text())}
    assert saved == {kind for kind, form in known_forms().items() if form.__module__.startswith("scorefuse")}
