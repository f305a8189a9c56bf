import numpy as np
import pytest

from paper import published
from paper.standin import synthetic_features
from paper.validation import METHODS, SWARM, rates, splits, validate
from scorefuse.trials.arrays import as_trials


def test_the_stand_in_has_the_papers_size():
    features, labels = synthetic_features()
    assert features.shape == (5600, 370)
    assert labels.sum() == 2600


def test_the_published_costs_follow_from_the_published_rates():
    assert published.held_out_costs(1.0, 5) == pytest.approx([0.3106, 0.2784])
    assert published.held_out_costs(1.9, 7) == pytest.approx([0.08652, 0.07269])


def test_validation_exposes_a_fit_to_noise():
    rng = np.random.default_rng(0)
    trials = as_trials(rng.normal(size=(300, 5)), rng.random(300) < 0.5)
    seen, unseen = (
        np.diff(rates(trials, part))[0] for part in validate(METHODS[SWARM], trials, splits(trials, 3))
    )
    assert seen > 20
    assert abs(unseen) < 15


def test_the_genetic_search_keeps_the_useful_features():
    pytest.importorskip("pymoo")
    from paper.networks import GeneticSelector

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = rng.normal(size=(2000, 12)) + np.outer(y, np.arange(12) < 3)
    selector = GeneticSelector(start=4, price=0.05, random_state=0).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]
