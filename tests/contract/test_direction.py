"""What `auto` says of direction, by brute force, through everything that wraps it. On synthetic scores."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.io import batches, survey

DETECTORS = ["plain", "middling", "weak"]
STEPS = (-np.inf, -1e6, -5, -2, -1, -0.3, 0, 0.3, 1, 2, 5, 1e6, np.inf)
PATHS = {
    "access": {"access": "visit"},
    "user and quality": {"user": "who", "quality": ["light"]},
    "segment, amount and review": {"segment": "site", "amount": "sum", "cost_review": 0.2},
    "kinds and a limit": {"kind": "attack", "require": "fpr<=30%"},
    "query": {"query": "search"},
    "query with several right": {"query": "visit"},
    "cascade": {"require": "calls[weak]<=50%, fpr<=30%"},
    "stream": {"max_rows": 100},
}


def table(rows, seed):
    """`middling` is most positive in the middle of its range, and `weak` misleads at one site."""
    rng, row = np.random.default_rng(seed), np.arange(rows)
    visit, who, site, light = row // 3, row // 3 % 7, row // 3 % 2, rng.random(rows)
    y = visit % 4 == rng.integers(0, 5, rows)[row // 12]
    scores = [
        rng.normal(3 * y * light + who / 3),
        rng.normal(y / 2, 2 - 1.8 * y),
        rng.normal(y * (site - 0.3)),
    ]
    scores[2][rng.random(rows) < 0.15] = np.nan
    ids = {"visit": visit, "search": row // 12 * 3 + row % 3, "who": who, "site": site}
    others = {"light": light, "sum": rng.lognormal(y), "attack": np.where(light < 0.5, "a", "b"), "label": y}
    return pl.DataFrame(dict(zip(DETECTORS, scores, strict=True)) | ids | others)


def losing(model, new):
    """The detectors in which a better score for one row of each access or query worsens its outcome."""
    raised = (np.arange(len(new)) % 12 == 0) * 1.0
    for name in DETECTORS:
        moves = (np.where(raised, -step if name in model.lower else step, 0) for step in STEPS)
        outcomes = [model.outcome(new.with_columns(new[name] + each))[raised > 0] for each in moves]
        levels = [(each == "accept") * 2 + (each == "review") for each in outcomes]
        if any((after < before).any() for before, after in pairwise(levels)):
            yield name


@pytest.mark.parametrize(
    ("path", "monotone"), [*((path, "auto") for path in PATHS), ("access", True), ("query", True)]
)
def test_only_a_detector_that_auto_names_can_lose_an_accept(path, monotone, tmp_path, monkeypatch):
    data, method = table(720, 0), "auto" if monotone == "auto" else sf.methods.Auto(monotone=True)
    if path == "stream":
        monkeypatch.setattr(batches, "ROWS", 200)
        monkeypatch.setattr(survey, "PER_CLASS", 300)
        data.write_csv(data := tmp_path / "table.csv")
    model = sf.fit(data, method, scores=DETECTORS, group=[], **PATHS[path]).model
    assert any("weighted sample" in note for note in model.notes) == (path == "stream")
    notes = " ".join(note for note in model.notes if note.startswith("A better score of"))
    named = {name for name in DETECTORS if repr(name) in notes}
    assert set(losing(model, table(1200, 1))) == named == set(DETECTORS) - set(model.monotone)
    assert named == ({"middling"} if monotone == "auto" and path != "cascade" else set())
