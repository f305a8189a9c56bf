import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import beta
from sklearn.metrics import class_likelihood_ratios, precision_score

from scorefuse.base.errors import InputError
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.intervals import paired_costs, rate_intervals
from scorefuse.metrics.rates import RATES, Rates, count_rates
from scorefuse.metrics.shares import Sample
from scorefuse.metrics.subgroups import subgroup_rates
from scorefuse.trials.table import Codes, Trials


def trials_of(labels, **more):
    return Trials(scores=np.zeros((len(labels), 1)), detectors=("a",), labels=np.asarray(labels), **more)


def jeffreys(events, trials):
    """Ours differs from it by a small part of one trial."""
    ends = beta.ppf([0.025, 0.975], events + 0.5, trials - events + 0.5)
    return pytest.approx(tuple(ends), abs=0.7 / trials / events)


def draw(rng, subjects, each, correlation, design=""):
    """Synthetic trials, and a standard normal number for each. A trial is wrong where that is high."""
    sizes = np.ceil(each * rng.lognormal(-0.5, 1, subjects)).astype(int) if design == "unequal" else each
    owners = np.repeat(np.arange(subjects), 2 * sizes)
    labels, effects = rng.random(len(owners)) < 0.5, rng.normal(size=(subjects, 2))
    if design == "offset":  # a subject's high scores help its positives and harm its negatives
        effects[:, 1] = -effects[:, 0]
    shared, groups = effects[owners, labels * 1], owners[:, None]
    if design == "pairs":
        others = np.where(labels, owners, (owners + rng.integers(1, subjects, len(owners))) % subjects)
        shared = np.where(labels, shared, (shared + effects[others, 0]) / 2**0.5)
        groups = np.column_stack([owners, others])
    hardness = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(owners))
    weights = np.ceil(rng.lognormal(3, 0.7, len(owners))) if design == "dollars" else None
    return trials_of(labels, groups=groups if each > 1 else None, weights=weights), hardness


@pytest.mark.parametrize(
    "design",
    [
        (40, 1, 0),
        (100, 1, 0, "dollars"),
        (40, 25, 0),
        (10, 50, 0.3),
        (40, 25, 0.4, "unequal"),
        (40, 25, 0.4, "offset"),
        (30, 30, 0.4, "pairs"),
    ],
    ids=str,
)
def test_rates_costs_and_differences_cover(design):
    rng, costs, rate, other = np.random.default_rng(11), Costs(cost_fn=2), ndtr(-1.0), ndtr(-0.7)
    truth, covered, runs = Rates(1 - rate, rate, rate, 1 - rate, prevalence=0.1), [], 400
    for _ in range(runs):
        trials, hardness = draw(rng, *design)
        rival = 0.8 * hardness + 0.6 * rng.normal(size=len(trials))
        decisions = [(hardness > 1) != trials.labels, (rival > 0.7) != trials.labels]
        rates = rate_intervals(trials, decisions[0], prevalence=0.1)
        paired = paired_costs(trials, decisions, costs)
        pairs = [(getattr(rates, name), getattr(truth, name)) for name in RATES]
        pairs += [(paired.intervals[0], 3 * rate), (paired.differences(0)[1], 3 * (other - rate))]
        covered.append([low <= true <= high for (low, high), true in pairs])
        (low, high), fpr, fnr = paired.intervals[0], rates.fpr, rates.fnr
        corners = costs.of(fpr.low, fnr.high), costs.of(fpr.high, fnr.low)
        assert costs.of(fpr.low, fnr.low) - 1e-9 <= low <= min(corners) + 1e-9
        assert max(corners) - 1e-9 <= high <= costs.of(fpr.high, fnr.high) + 1e-9
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.92
    assert coverage.mean() <= 0.99


@pytest.mark.parametrize(("subjects", "failing", "rate"), [(200, 0.03, 0.16), (10, 0, 0.16), (10, 0, 0.014)])
def test_a_rate_is_covered_whether_a_few_subjects_always_fail_or_all_are_alike(subjects, failing, rate):
    rng, owners = np.random.default_rng(3), np.arange(subjects).repeat(50)
    trials, truth = trials_of(np.ones(len(owners), bool), groups=owners[:, None]), rate + failing * (1 - rate)
    sample, covered = Sample.of(trials, trials.labels), []
    for _ in range(1500):
        wrong = (rng.random(len(owners)) < rate) | (rng.random(subjects) < failing)[owners]
        low, high = sample.share(wrong, 0.95).interval
        covered.append(low <= truth <= high)
    assert 0.94 <= np.mean(covered) <= 0.99


def test_a_weight_is_one_observation_and_a_count_is_several():
    labels, accepted = np.arange(80) < 40, np.arange(80) % 10 == 0
    weights = np.where(labels, 1000.0, 7.0)
    weighed = rate_intervals(trials_of(labels, weights=weights), accepted)
    counted = rate_intervals(trials_of(labels, weights=3 * weights, counts=weights), accepted)
    assert weighed.tpr == jeffreys(4, 40)
    assert counted.tpr == jeffreys(4000, 40000)


def test_counts_equal_repeated_rows_within_subjects():
    rng = np.random.default_rng(0)
    trials, hardness = draw(rng, 20, 10, 0.5, "pairs")
    counts = rng.integers(1, 5, len(trials))
    rows = np.repeat(np.arange(len(trials)), counts)
    merged = rate_intervals(replace(trials, weights=counts * 1.0, counts=counts * 1.0), hardness > 1)
    assert merged.fpr == pytest.approx(rate_intervals(trials.take(rows), hardness[rows] > 1).fpr, rel=0.05)


def test_the_variance_of_pairs_sums_over_trials_that_share_a_person():
    rng = np.random.default_rng(0)
    groups, values = rng.integers(300, size=(600, 2)), rng.random(600)
    groups[:50], groups[50:100, 1] = groups[100:150, ::-1], groups[50:100, 0]
    shared = (groups[:, None, :, None] == groups[None, :, None, :]).any(axis=(2, 3))
    centred = (values - values.mean()) / 600
    sample = Sample.of(trials_of(np.ones(600, bool), groups=groups), np.ones(600, bool))
    assert sample.variance(values)[0] == pytest.approx(centred @ shared @ centred, rel=0.03)


def test_subjects_with_one_trial_each_are_independent_trials():
    labels, accepted = np.arange(100) % 2 == 0, np.arange(100) % 7 == 0
    intervals = rate_intervals(trials_of(labels, groups=np.arange(100)[:, None] // 2), accepted)
    assert intervals.fpr == pytest.approx(rate_intervals(trials_of(labels), accepted).fpr)
    assert intervals.summary()["subjects"] == {"positives": 50, "negatives": 50}


def test_precision_and_likelihood_ratios_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, weights = rng.random(500) < 0.3, rng.random(500)
    accepted = rng.normal(labels) > 0.5
    rates = count_rates(trials_of(labels, weights=weights), accepted)
    ratios = class_likelihood_ratios(labels, accepted, sample_weight=weights)
    assert (rates.lr_positive, rates.lr_negative) == pytest.approx(ratios)
    assert rates.precision == pytest.approx(precision_score(labels, accepted, sample_weight=weights))
    assert rates.npv == pytest.approx(precision_score(~labels, ~accepted, sample_weight=weights))
    plain = rate_intervals(trials_of(labels), accepted)
    assert plain.precision == jeffreys(labels[accepted].sum(), accepted.sum())
    assert plain.accept == jeffreys(accepted.sum(), 500)
    with pytest.raises(InputError, match="prevalence"):
        count_rates(trials_of(labels), accepted, prevalence=1)


def test_corrections_outside_0_and_1_widen_the_interval_and_cover():
    rng, labels, covered = np.random.default_rng(0), np.arange(1000) < 500, 0
    trials = trials_of(labels)
    for _ in range(300):
        plain = rng.random(1000) < 0.03
        corrected = plain + rng.choice([-1.0, 0, 1], 1000, p=[0.02, 0.96, 0.02])
        low, high = rate_intervals(trials, corrected).fpr
        assert low <= count_rates(trials, corrected).fpr <= high
        covered += low <= 0.03 <= high
    assert 0.92 <= covered / 300 <= 0.99


def test_real_valued_rates_are_clipped():
    trials, accepted = trials_of([True, True, False, False]), np.array([2, 0.5, -1, 0.5])
    rates = count_rates(trials, accepted)
    assert (rates.tp, rates.fn, rates.fp, rates.tn) == (2, 0, 0, 2)
    assert paired_costs(trials, [accepted], Costs()).costs == [0]
    assert subgroup_rates(trials, accepted, Codes(np.zeros(4, int), ("all",)))["tpr"].to_list() == [1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("prevalence", [None, 0.2])
@pytest.mark.parametrize("groups", [None, [0] * 6, [0, 0, 1, 1, 2, 2]])
@pytest.mark.parametrize("labels", [[1, 0] * 3, [1] * 6])
@pytest.mark.parametrize("accepted", [[0] * 6, [1] * 6, [1, 0] * 3])
def test_extreme_tables_give_intervals_that_hold_the_estimate(accepted, labels, groups, prevalence):
    trials = trials_of(np.array(labels, bool), groups=groups and np.array(groups)[:, None])
    rates = count_rates(trials, np.array(accepted, bool), prevalence=prevalence)
    intervals = rate_intervals(trials, np.array(accepted, bool), prevalence=prevalence)
    json.dumps([rates.summary(), intervals.summary()], allow_nan=False)
    for name in RATES:
        low, high = getattr(intervals, name)
        assert low < high and not getattr(rates, name) < low and not getattr(rates, name) > high
