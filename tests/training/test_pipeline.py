from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import scorefuse as sf
from scorefuse.methods.method import learn_lower
from scorefuse.training.certification import certify
from scorefuse.training.config import stated
from tests.tables import as_frame, scores_and_labels


def test_a_guarantee_fails_no_more_often_than_it_says():
    failures = 0
    for seed in range(200):
        scores, labels = scores_and_labels(trials=500, detectors=1, seed=seed)
        model = sf.FusionClassifier("best-single", require="tpr>=0.9").fit(scores, labels).model_
        failures += norm.sf(model.threshold - 1.5) < 0.9
    assert 0 < failures <= 17


def test_reported_figures_do_not_flatter_a_fit_to_noise():
    rng = np.random.default_rng(0)
    scores, labels = rng.standard_normal((300, 6)), np.arange(300) % 2
    result = sf.fit(as_frame(scores, labels), sf.methods.Rule(regularize=False))
    assert np.mean(result.model.decide(scores) != labels) < 0.35
    assert result.outcome.cost > 0.88


@pytest.mark.parametrize("method", ["auto", "mean", "rule"])
def test_weights_are_repeats_and_row_order_does_not_matter(method):
    scores, labels = scores_and_labels(trials=150)
    weights = np.random.default_rng(0).integers(0, 4, 150)
    rows = np.arange(150).repeat(weights)[::-1]
    weighted = sf.FusionClassifier(method).fit(scores, labels, sample_weight=weights).model_
    repeated = sf.FusionClassifier(method).fit(scores[rows], labels[rows]).model_
    assert weighted == replace(repeated, notes=repeated.notes[:-1])
    assert repeated.notes[-1].startswith(f"{len(rows) - np.count_nonzero(weights)} rows are copies")


@pytest.mark.parametrize("method", ["auto", "mean", "rule", "logistic"])
def test_likelihood_ratios_are_calibrated(method):
    model = sf.FusionClassifier(method, prior=0.4).fit(*scores_and_labels(trials=3000)).model_
    scores, labels = scores_and_labels(trials=20_000, seed=1)
    figures = sf.evaluate(labels, model.llr(scores))
    assert figures.cllr - figures.min_cllr < 0.02
    assert model.probability(scores).mean() == pytest.approx(0.4, abs=0.02)


def test_given_directions_are_never_overruled():
    scores, labels = scores_and_labels()
    assert sf.FusionClassifier("mean", lower=[]).fit(-scores, labels).model_.lower == ()
    assert sf.FusionClassifier("mean").fit(scores * [1, -1, 1], labels).model_.lower == ("x1",)


def test_costs_move_the_threshold():
    scores, labels = scores_and_labels(trials=2000)
    classifiers = [sf.FusionClassifier("mean", cost_fp=cost, prior=0.5) for cost in (0.1, 1, 10)]
    lax, even, strict = (each.fit(scores, labels).predict(scores).mean() for each in classifiers)
    assert lax > even + 0.15 > strict + 0.3


def test_a_large_table_gets_the_cheapest_threshold():
    scores, labels = scores_and_labels(trials=200_000, detectors=1)
    model = sf.FusionClassifier("best-single", cost_fp=3, prior=0.5).fit(scores, labels).model_
    figures = sf.evaluate(labels, scores, cost_fp=3, prior=0.5)
    assert model.costs.of_rates(figures.rates_at(model.threshold)) == pytest.approx(
        figures.min_cost, rel=1e-4
    )


def test_a_missing_single_score_gets_an_ordinary_fused_score():
    model = sf.FusionClassifier("best-single").fit(*scores_and_labels(detectors=1, gaps=0.1)).model_
    assert -100 < model.score([np.nan])[0] < model.threshold
    assert model.llr([np.nan])[0] == 0


def test_the_scale_of_sampling_weights_does_not_change_the_model():
    scores, labels = scores_and_labels()
    weights = np.linspace(0.5, 1.5, len(labels))
    small, large = (
        sf.FusionClassifier("logistic").fit(scores, labels, sample_weight=scale * weights).model_.llr(scores)
        for scale in (1e-3, 1e3)
    )
    assert np.allclose(small, large)


def test_a_user_specific_certificate_promises_nothing_about_new_users():
    scores, labels = scores_and_labels(trials=1500, separation=3)
    users = np.arange(1500) % 50
    classifier = sf.FusionClassifier("logistic", require="tpr>=0.8", user="who")
    words = str(classifier.fit({"a": scores[:, 0], "who": users}, labels, groups=users).model_.certificate)
    assert "the same users" in words
    assert "new subjects" not in words


def test_an_equal_error_threshold_needs_scores_of_both_classes():
    scores, labels = scores_and_labels()
    scores[labels == 1] = np.nan
    with pytest.raises(sf.InputError, match="no equal-error threshold"):
        sf.FusionClassifier("logistic", threshold="eer").fit(scores, labels)


def test_enough_people_are_kept_for_their_pairs_to_certify():
    def certified(seed):
        rng = np.random.default_rng(seed)
        scores, labels = scores_and_labels(trials=1500, seed=seed)
        first = rng.integers(200, size=1500)
        pairs = np.column_stack([first, np.where(labels, first, rng.integers(200, size=1500))])
        scores += rng.normal(size=(200, 1))[pairs].sum(axis=1) / 2
        return (
            sf.FusionClassifier("logistic", require="fpr<=0.1").fit(scores, labels, pairs).model_.certificate
        )

    assert all(certified(seed).holds for seed in range(10))


def test_a_prior_may_be_a_percentage():
    assert stated(*scores_and_labels(), prior="10%")[1].task.costs.prior == 0.1


def test_a_plan_takes_the_same_confidences_as_a_fit():
    with pytest.raises(sf.InputError, match="confidence must lie between"):
        sf.plan("tpr>=0.9", confidence=0.2)


@pytest.mark.parametrize(
    "option",
    [
        {"lower": [True, False, False]},
        {"lower": 1.5},
        {"n_jobs": "2"},
        {"threshold": np.ones(2)},
        {"random_state": None},
    ],
)
def test_an_option_of_the_wrong_type_is_refused(option):
    with pytest.raises(sf.InputError):
        stated(*scores_and_labels(), **option)


def test_a_position_may_be_a_numpy_integer():
    assert stated(*scores_and_labels(), lower=np.int64(1))[1].lower == ("x1",)


def test_a_frozen_model_is_certified_on_fresh_trials():
    scores, labels = scores_and_labels(trials=1500, separation=3)
    model = sf.FusionClassifier("logistic", positive="b").fit(scores, np.where(labels, "b", "a")).model_
    scores, labels = scores_and_labels(trials=1500, separation=3, seed=1)
    words = np.where(labels, "b", "a")
    certificate = certify(model, scores, words, require="tpr>=0.9")
    assert certificate.holds
    assert certificate.evidence[0].errors == np.sum(~model.decide(scores)[labels == 1])
    assert not certify(model, scores, words, require="tpr>=0.999").holds
    with pytest.raises(sf.InputError, match="without a requirement"):
        certify(model, scores, words)


def test_contributions_say_when_a_fit_failed():
    scores, labels = scores_and_labels()
    with pytest.raises(sf.InputError, match="needs the user column"):
        sf.contributions(scores, labels, method="user-lda")
    assert (
        "could not be fitted" in sf.contributions(scores, labels, method=sf.methods.BestSingle("x0")).method
    )


def test_an_interval_from_few_subjects_starts_at_no_rounding_dust():
    scores, labels = scores_and_labels(trials=20_000, separation=6)
    subjects = np.arange(20_000) % 6
    result = sf.fit(as_frame(scores + subjects[:, None] / 3, labels, subject=subjects), "mean")
    assert result.outcome.rates.fp > 0
    assert not 0 < result.outcome.intervals.fpr.low < 1e-9


def test_ratios_beyond_what_the_trials_support_keep_their_order_unless_they_are_bounded():
    scores, labels = scores_and_labels(trials=200, separation=5)
    damped, bounded = (
        sf.FusionClassifier("logistic", bound_llr=bound).fit(scores, labels).model_ for bound in (False, True)
    )
    score, support = damped.score(scores), np.log1p((labels == 0).sum())
    assert np.array_equal(damped.llr(scores).argsort(), score.argsort())
    assert support < damped.llr(scores).max() < score.max()
    assert bounded.llr(scores).max() == pytest.approx(support)
    assert np.array_equal(bounded.decide(scores), damped.decide(scores))


@pytest.mark.parametrize("seed", range(5))
def test_a_learned_direction_is_the_side_of_the_weighted_auc(seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.random(200) < 0.3, rng.exponential(size=200)
    scores = (rng.standard_t(2, (200, 40)) + labels[:, None] * np.linspace(-4, 4, 40)).round()
    scores[:, ::5] = np.where(rng.random((200, 8)) < 0.3, np.nan, scores[:, ::5])
    aucs = [
        roc_auc_score(labels[seen], column[seen], sample_weight=weights[seen])
        for column, seen in zip(scores.T, ~np.isnan(scores.T), strict=True)
    ]
    lower = learn_lower(stated(scores, labels, sample_weight=weights)[0])
    assert lower == tuple(f"x{at}" for at, auc in enumerate(aucs) if auc < 0.5)
