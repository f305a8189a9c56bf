import numpy as np
import pytest

from scorefuse.trials.arrays import as_trials
from scorefuse.trials.splits import folds, holdout, thinned
from scorefuse.trials.table import SideRoles
from tests.tables import scores_and_labels

X, Y = scores_and_labels(trials=600, share=0.1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("people", [1, 2])
def test_no_subject_is_on_both_sides(seed, people):
    trials = as_trials(X, Y, groups=np.random.default_rng(seed + 1).integers(30, size=(600, people)))
    for fold in [*folds(trials, 4, seed).splits, holdout(trials, 0.5, seed)]:
        assert len(fold.test)
        assert not set(fold.train.groups.flat) & set(fold.test.groups.flat)


def test_folds_are_stratified_and_test_each_trial_once():
    parts = folds(as_trials(X, Y), 5, 0)
    assert sorted(parts.rows) == list(range(600))
    assert np.ptp([fold.test.positives for fold in parts.splits]) <= 1


def test_a_weight_is_shared_out_like_the_trials_it_counts():
    trials = as_trials([0.0, 1.0, 0.0, 1.0], [0, 0, 1, 1], sample_weight=[9000, 1000, 500.5, 4500])
    fold = holdout(trials, 0.3, 0)
    assert np.allclose(fold.train_counts + fold.test_counts, trials.weights)
    assert np.allclose(fold.test_counts / trials.weights, 0.3, atol=0.06)


def test_a_user_specific_model_is_split_within_users():
    users = np.arange(600) % 10
    trials = as_trials({"a": X[:, 0], "who": users}, Y, groups=users, roles=SideRoles(user="who"))
    assert all(len(set(fold.test.side["who"].codes)) == 10 for fold in folds(trials, 3, 0).splits)


def test_one_subject_with_all_the_positives_cannot_be_split():
    trials = as_trials(X, Y, groups=np.where(Y, -1, np.arange(600) % 9))
    assert not folds(trials, 5, 0).splits
    assert holdout(trials, 0.5, 0) is None


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 3, 600)])
def test_thinning_keeps_the_rare_class_and_both_totals(weights):
    trials = as_trials(X, Y, sample_weight=weights)
    sample = thinned(trials, 100)
    assert (sample.labels.sum(), len(sample)) == (Y.sum(), Y.sum() + 100)
    assert (sample.positives, sample.negatives) == pytest.approx((trials.positives, trials.negatives))
