"""The one test, against slow references and against known truths on synthetic trials."""

import numpy as np
import pytest
from scipy.stats import beta, norm

from scorefuse.policy.rate_test import RateTest, largest_weight
from scorefuse.policy.requirement import Limit
from scorefuse.trials.table import Trials

RUNS = 400


def positives(rows, **columns):
    return Trials(scores=np.zeros((rows, 1)), detectors=("score",), labels=np.ones(rows, bool), **columns)


def of_all(rows, **columns):
    return RateTest(positives(rows, **columns), np.ones(rows, bool))


@pytest.mark.parametrize("errors", [0, 1, 7, 60])
def test_equal_units_give_the_clopper_pearson_bound(errors):
    expected, subjects = beta.ppf(0.95, errors + 1, 200 - errors), np.arange(1000)[:, None] // 5
    assert of_all(200).bound(np.arange(200) < errors, 0.95) == pytest.approx(expected)
    assert of_all(1000, groups=subjects).bound(subjects[:, 0] < errors, 0.95) == pytest.approx(expected)
    counts = np.array([errors, 200.0 - errors])
    counted = of_all(2, weights=3.5 * counts, counts=counts)
    assert counted.name == "binomial"
    assert counted.bound(np.array([True, False]), 0.95) == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "rate"), [(5, 0.3), (40, 0.0), (40, 0.1), (300, 0.02)])
@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_the_saddlepoint_agrees_with_gaffkes_random_weights(rows, rate, confidence):
    rng = np.random.default_rng(rows)
    weights, wrong = rng.lognormal(0, 0.7, rows), rng.random(rows) < rate
    draws = rng.standard_exponential((6_000_000 // rows // 5, rows + 1)) * np.append(weights, weights.max())
    rates = draws @ np.append(wrong, True) / draws.sum(axis=1)
    bound = of_all(rows, weights=weights).bound(wrong, confidence)
    assert (rates <= bound).mean() == pytest.approx(
        confidence, abs=3.5 * (confidence * (1 - confidence) / len(rates)) ** 0.5 + 0.02 * (1 - confidence)
    )


def goats(rng):
    subjects = np.arange(2000) // 10
    return (
        {"groups": subjects[:, None]},
        (rng.random(200) < 0.03)[subjects] | (rng.random(2000) < 0.01),
        0.0397,
    )


def busy_subjects_fail(rng):
    """The rate over trials is three times the mean of the subjects' rates."""
    busy = rng.random(400) < 0.1
    subjects = np.arange(400).repeat(np.where(busy, 27, 3))
    return {"groups": subjects[:, None]}, (busy & (rng.random(400) < 0.2))[subjects], 0.1


def quiet_subjects_fail(rng):
    """The mean of the subjects' rates is the higher one."""
    busy = rng.random(400) < 0.5
    subjects = np.arange(400).repeat(np.where(busy, 10, 1))
    return {"groups": subjects[:, None]}, (~busy & (rng.random(400) < 0.1))[subjects], 0.05


def heavy_stratum_fails(rng):
    heavy = rng.random(1000) < 0.005
    return {"weights": np.where(heavy, 20.5, 1.5)}, heavy, 0.005 * 20.5 / (0.005 * 20.5 + 0.995 * 1.5)


def _pairs(rng, people=200, rows=3000):
    first = rng.integers(people, size=rows)
    return np.c_[first, (first + rng.integers(1, people, rows)) % people]


def wolves(rng):
    pairs = _pairs(rng)
    return {"groups": pairs}, (rng.random(200) < 0.02)[pairs].any(axis=1), 1 - 0.98**2


def look_alikes(rng):
    pairs = _pairs(rng)
    return {"groups": pairs}, (rng.random(200) < 0.3)[pairs].all(axis=1), 0.09


def few_probes(rng):
    pairs = np.indices((150, 25)).reshape(2, -1).T + np.array([0, 150])
    return {"groups": pairs}, (rng.random(175) < 0.15)[pairs[:, 1]], 0.15


@pytest.mark.parametrize(
    "draw",
    [goats, busy_subjects_fail, quiet_subjects_fail, heavy_stratum_fails, wolves, look_alikes, few_probes],
)
def test_a_rate_at_its_limit_seldom_passes(draw):
    passed = 0
    for seed in range(RUNS):
        columns, wrong, truth = draw(np.random.default_rng(seed))
        test = RateTest(
            positives(len(wrong), **columns),
            np.ones(len(wrong), bool),
            heaviest=20.5 if "weights" in columns else None,
        )
        passed += test.passes(wrong, truth, 0.95)
    assert passed <= 28  # 5%, and simulation error


def test_subjects_that_are_alike_cost_little():
    rng, subjects = np.random.default_rng(0), np.arange(20_000)[:, None] // 20
    wrong = rng.random(20_000) < 0.05
    assert of_all(20_000, groups=subjects).bound(wrong, 0.95) < wrong.mean() + 0.005  # 0.012 for 1,000 trials


def test_the_bound_is_within_a_limit_exactly_when_it_passes():
    columns, wrong, _ = busy_subjects_fail(np.random.default_rng(0))
    test = of_all(len(wrong), **columns)
    for most in test.bound(wrong, 0.95) * (1 + np.linspace(-2e-4, 2e-4, 21)):
        assert test.passes(wrong, most, 0.95) == test.evidence(Limit("fnr", most), wrong, 0.95).holds


def test_weights_that_only_tell_the_class_drop_out_of_a_class_rate_but_not_of_precision():
    labels = np.arange(400) < 200
    trials = Trials(
        scores=np.zeros((400, 1)), detectors=("s",), labels=labels, weights=np.where(labels, 1, 9.5)
    )
    assert largest_weight(trials) == 0
    assert RateTest(trials, labels).name == RateTest(trials, ~labels).name == "binomial"
    precision = RateTest(trials, labels, eligible=np.ones(400, bool))  # only positives were accepted
    assert precision.bound(~labels, 0.95) > 8 * RateTest(trials, labels).bound(~labels, 0.95)


def test_a_heavy_stratum_counts_though_it_holds_no_positive():
    labels, weights = np.arange(400) < 200, np.where(np.arange(400) < 390, 4.5, 500.0)
    trials = Trials(scores=np.zeros((400, 1)), detectors=("s",), labels=labels, weights=weights)
    evidence = RateTest(trials, labels).evidence(Limit("fnr", 0.05), np.zeros(400, bool), 0.95)
    assert (evidence.trials, evidence.test, evidence.holds) == (200, "gaffke", False)
    assert evidence.bound > 0.5


@pytest.mark.parametrize(
    ("load", "rate"),
    [
        (lambda busy: np.exp(0.5 + 1.5 * busy), lambda busy: np.where(busy > 2.1, 0.8, 0.05)),
        (lambda busy: norm.sf(busy) ** (-1 / 1.7), lambda busy: norm.cdf(0.4 * busy - 1.5)),
    ],
)
def test_the_rate_over_all_trials_holds_where_the_very_busiest_subjects_are_the_worst(load, rate):
    def traffic(rng, subjects):
        busy = rng.normal(size=subjects)
        return np.ceil(load(busy)).astype(int), rate(busy)

    rng, untrue = np.random.default_rng(0), 0
    loads, rates = traffic(rng, 2_000_000)
    truth = np.average(rates, weights=loads)
    for _ in range(RUNS):
        loads, rates = traffic(rng, 300)
        subjects = np.arange(300).repeat(loads)
        test = of_all(len(subjects), groups=subjects[:, None])
        untrue += test.passes(rng.random(len(subjects)) < rates[subjects], truth, 0.95)
    assert untrue <= 0.05 * RUNS


def test_a_few_copies_cost_a_certificate_little():
    copies, wrong = np.where(np.arange(200) < 12, 2.0, 1.0), np.isin(np.arange(200), [0, 50, 100])
    copied = of_all(200, weights=copies, copies=copies).bound(wrong, 0.95)
    assert copied < 1.25 * of_all(200).bound(wrong, 0.95)
