import numpy as np

import scorefuse as sf
from tests.tables import scores_and_labels


def two_kinds_of_negative(trials, seed):
    """Each detector catches one kind of negative only, so no straight line separates the classes."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=trials)
    return rng.standard_normal((trials, 2)) - 4.0 * (kind[:, None] == [1, 2]), kind == 0


def test_it_finds_what_a_weighted_sum_cannot():
    scores, labels = two_kinds_of_negative(20_000, seed=1)
    auto, logistic = (
        1 - sf.FusionClassifier(method).fit(*two_kinds_of_negative(2000, seed=0)).score(scores, labels)
        for method in ("auto", "logistic")
    )
    assert auto < 0.6 * logistic


def test_it_says_what_it_chose_and_keeps_flexible_methods_for_large_tables():
    small, large = (sf.FusionClassifier().fit(*two_kinds_of_negative(size, 0)) for size in (200, 2000))
    assert "boosting" in set(large.details_["weights"]) - set(small.details_["weights"])
    for name, weight in large.details_["weights"].items():
        assert weight >= 0
        assert name in " ".join(large.model_.notes)


def test_it_says_when_there_is_nothing_to_gain():
    scores, labels = scores_and_labels(separation=0)
    notes = sf.FusionClassifier(cost_fp=1.9, cost_fn=0.1, prior=0.5).fit(scores, labels).model_.notes
    assert "same answer" in " ".join(notes)
    scores[:, 0] += 20 * labels
    assert "not beat the best single" in " ".join(sf.FusionClassifier().fit(scores, labels).model_.notes)


def test_a_spent_budget_leaves_the_slower_methods_out():
    model = sf.FusionClassifier(sf.methods.Auto(time_budget=0)).fit(*two_kinds_of_negative(500, 0)).model_
    assert "The time budget left out: polynomial" in " ".join(model.notes)
