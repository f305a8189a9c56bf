import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from scorefuse.base.errors import InputError, RequirementError
from scorefuse.metrics.costs import Costs
from scorefuse.policy.guarantee import certify_decisions, certify_threshold
from scorefuse.policy.requirement import Requirement
from scorefuse.trials.arrays import as_trials
from scorefuse.trials.table import Trials


def certify(trials, require, confidence=0.95, **options):
    return certify_threshold(
        trials.scores[:, 0], trials, Requirement.parse(require), confidence, Costs(), **options
    )


def sample(seed, sizes, correlation=0.0, shift=3.0, grouped=True):
    """Both classes have unit variance, and `sizes` trials from each subject."""
    rng = np.random.default_rng(seed)
    subjects = np.tile(np.repeat(np.arange(len(sizes)), sizes), 2)
    labels = np.arange(len(subjects)) < len(subjects) // 2
    effects = rng.normal(size=(2, len(sizes)))[labels.astype(int), subjects]
    scores = (
        shift * labels + correlation**0.5 * effects + (1 - correlation) ** 0.5 * rng.normal(size=len(labels))
    )
    groups = subjects[:, None] if grouped else None
    return Trials(scores=scores[:, None], detectors=("score",), labels=labels, groups=groups)


def test_the_threshold_is_the_known_order_statistic():
    trials = sample(0, [1000], grouped=False)
    threshold, certificate = certify(trials, "fpr<=0.05")
    negatives = np.sort(trials.scores[~trials.labels, 0])
    assert negatives[961] < threshold < negatives[961] + (negatives[962] - negatives[961]) / 32
    assert certificate.holds
    assert certificate.exact
    assert certificate.evidence[0].errors == 38
    assert "38 errors in 1,000 negatives" in str(certificate)


def test_one_trial_per_subject_is_exact():
    threshold, certificate = certify(sample(1, [1] * 500), "tpr>=0.98")
    assert certificate.exact
    assert threshold == certify(sample(1, [1] * 500, grouped=False), "tpr>=0.98")[0]


def test_counts_are_repeated_trials():
    trials, times = sample(2, [5] * 80, 0.3), np.random.default_rng(0).integers(0, 4, 800)
    weighted = as_trials(trials.scores, trials.labels, groups=trials.groups, counts=times)
    ours, repeated = (
        certify(weighted, "tpr>=0.9"),
        certify(trials.take(np.arange(800).repeat(times)), "tpr>=0.9"),
    )
    assert ours[0] == repeated[0]
    assert ours[1].evidence[0].bound == pytest.approx(repeated[1].evidence[0].bound)


@pytest.mark.parametrize("weight", [99.5, 100])
def test_weights_do_not_invent_trials(weight):
    trials = sample(3, [50], grouped=False)
    with pytest.raises(RequirementError):
        certify(as_trials(trials.scores, trials.labels, sample_weight=np.full(100, weight)), "tpr>=0.98")


def test_separable_scores_get_the_middle_of_the_gap():
    threshold, certificate = certify(sample(4, [200], shift=100, grouped=False), "tpr>=0.9")
    assert 30 < threshold < 70
    assert certificate.evidence[0].errors == 0


@pytest.mark.parametrize(
    ("sizes", "correlation"),
    [([1] * 1000, 0), ([10] * 100, 0.5), ([50] * 20, 0.2), ([50] * 20, 0.5), ([200] * 3 + [4] * 100, 0.3)],
)
@pytest.mark.parametrize("assume", [None, "normal-subjects"])
def test_the_guarantee_seldom_fails(sizes, correlation, assume):
    failures = 0
    for seed in range(200):
        try:
            failures += (
                ndtr(certify(sample(seed, sizes, correlation), "tpr>=0.95", assume=assume)[0] - 3) > 0.05
            )
        except RequirementError:
            continue
    assert failures <= 15  # 5%, and simulation error


def test_two_limits_hold_together():
    thresholds = np.array(
        [certify(sample(seed, [1] * 400, shift=4), "tpr>=0.9, fpr<=0.1")[0] for seed in range(100)]
    )
    assert ((ndtr(thresholds - 4) > 0.1) | (ndtr(-thresholds) > 0.1)).mean() <= 0.05


def test_the_second_person_of_a_pair_counts():
    rng = np.random.default_rng(0)
    pairs = np.indices((100, 30)).reshape(2, -1).T + np.array([0, 100])
    scores = rng.normal(size=130)[pairs[:, 1]] + rng.normal(size=len(pairs))
    labels, require = np.zeros(len(pairs), bool), Requirement.parse("fpr<=0.1")
    one, two = (
        certify_decisions(scores > 2.5, as_trials(scores, labels, groups=groups), require, 0.95, scores)
        for groups in (pairs[:, 0], pairs)
    )
    assert one.holds and not two.holds
    assert not two.exact


def test_flawless_decisions_of_few_subjects_certify_only_if_scores_vouch_for_them():
    trials, require = sample(0, [200] * 5), Requirement.parse("tpr>=0.98")
    assert not certify_decisions(trials.labels, trials, require, 0.95).holds
    normal = partial(certify_decisions, requirement=require, confidence=0.95, assume="normal-subjects")
    assert normal(trials.labels, trials).holds  # the detector shows no dependence
    certificate = normal(trials.labels, trials.with_scores(trials.labels * 1.0))
    assert not certificate.holds
    assert "NOT certified" in str(certificate)
    assert "too few to tell" in str(certificate)


def test_too_few_negatives(case):
    path, expected = case("too_few_negatives")
    table = pl.read_csv(path)
    trials = as_trials(table["score"], table["label"])
    certificate = certify_decisions(trials.labels, trials, Requirement.parse("fpr<=0.01"), 0.95)
    assert certificate.evidence[0].bound == pytest.approx(expected["far_upper_95_one_sided"])
    assert not certificate.holds
    with pytest.raises(RequirementError, match=r"(?s)at least 299 negatives.*598 negatives.*FPR <= 9.51%"):
        certify(trials, "fpr<=0.01", share=0.5)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("sizes", "require"),
    [([30] * 10, "tpr>=0.995"), ([1] * 300, "tpr>=0.97, fpr<=0.02"), ([3] * 30, "tpr>=0.99, fpr<=0.01")],
)
@pytest.mark.parametrize("assume", [None, "normal-subjects"])
def test_what_a_refusal_offers_can_be_certified(seed, sizes, require, assume):
    trials = sample(seed, sizes, 0.3)
    with pytest.raises(RequirementError) as refusal:
        certify(trials, require, assume=assume)
    offer = re.search(r"can certify is (.*%)\.\n", str(refusal.value))[1]
    assert certify(trials, offer, assume=assume)[1].holds


@pytest.mark.parametrize("require", ["precision>=0.9", "npv>=0.8", "precision>=0.85, tpr>=0.6"])
def test_with_unequal_subjects_precision_holds_when_certified_and_so_does_a_refusals_offer(require):
    for seed in range(15):
        sizes = np.ceil(np.random.default_rng(seed).lognormal(1, 1.2, 40 + 10 * seed)).astype(int)
        trials = sample(seed, sizes, 0.3, shift=2.0)
        try:
            certificate = certify(trials, require)[1]
        except RequirementError as refusal:
            certificate = certify(trials, re.search(r"can certify is (.*%)\.\n", str(refusal))[1])[1]
        assert certificate.holds


@pytest.mark.parametrize(
    ("sizes", "short", "offers"),
    [
        ([100] * 6, "about 299 subjects, and there are 6 subjects.", True),
        ([1] * 100, "at least 299 positives, and there are 100 positives.", False),
        ([2] * 50, "299 positives from 299 subjects, and there are 100 positives from 50 subjects.", False),
    ],
)
def test_a_refusal_names_only_what_is_short(sizes, short, offers):
    with pytest.raises(RequirementError, match=short) as refusal:
        certify(sample(0, sizes, 0.5), "tpr>=0.99")
    assert ("--assume normal-subjects" in str(refusal.value)) == offers


@pytest.mark.parametrize("each", [1, 4])
@pytest.mark.parametrize(("errors", "verdict"), [(20, "holds"), (50, "inconclusive"), (90, "violated")])
def test_verdicts(errors, verdict, each):
    trials = sample(0, [each] * 1000)
    accepted = trials.labels & (trials.groups[:, 0] >= errors)
    certificate = certify_decisions(accepted, trials, Requirement.parse("tpr>=0.95"), 0.95)
    assert certificate.verdict == certificate.summary()["verdict"] == verdict
    assert certificate.test == ("exact binomial test" if each == 1 else "Gaffke's distribution-free test")


@pytest.mark.parametrize("errors", range(3, 12))
def test_a_printed_bound_claims_no_more_than_was_shown(errors):
    trials, accepted = sample(0, [1] * 200), np.arange(400) >= errors
    [evidence] = certify_decisions(accepted, trials, Requirement.parse("tpr>=0.95"), 0.95).evidence
    [printed] = Requirement.parse(str(evidence).partition(", so ")[2]).limits
    assert evidence.bound <= printed.most < evidence.bound * 1.01


def test_trials_with_no_score_count_as_errors():
    trials = sample(0, [1] * 400)
    trials.scores[:40] = -np.inf
    with pytest.raises(RequirementError, match="even on the held-out trials"):
        certify(trials, "tpr>=0.95")


def test_impossible_requests():
    with pytest.raises(RequirementError, match="no amount of data"):
        certify(sample(0, [1] * 50), "fpr<=0")
    with pytest.raises(InputError, match="confidence"):
        certify(sample(0, [1] * 50), "fpr<=0.5", confidence=95)
