import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binom, binomtest

from scorefuse.base.errors import InputError
from scorefuse.metrics import bootstrap, clopper_pearson, evaluate
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.evaluation import FIGURES
from scorefuse.metrics.intervals import paired_costs, rate_intervals
from scorefuse.metrics.rates import count_rates
from scorefuse.metrics.resampling import Resampler
from scorefuse.metrics.subgroups import subgroup_rates
from scorefuse.trials.arrays import as_trials
from scorefuse.trials.table import Codes


def table(seed, subjects=40, each=50, correlation=0.0):
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(subjects), each)
    labels = np.arange(len(owners)) % 2
    noise = correlation**0.5 * rng.normal(size=(subjects, 2))[owners, labels]
    return (
        labels,
        4 * labels - 2 + 2 * (noise + (1 - correlation) ** 0.5 * rng.normal(size=len(owners))),
        owners,
    )


def width(interval):
    return interval.high - interval.low


@pytest.mark.parametrize(("events", "trials"), [(0, 7), (7, 7), (3, 10), (9856, 10000)])
def test_clopper_pearson(events, trials):
    assert clopper_pearson(events, trials) == pytest.approx(binomtest(events, trials).proportion_ci())


@pytest.mark.parametrize("size", [40, 47, 60, 200])
def test_a_rate_of_independent_trials_is_covered_at_every_level(size):
    """By enumeration. With under half an expected error, whole counts allow nothing below 99%."""
    trials, events = as_trials(np.zeros(2 * size), np.arange(2 * size) < size), np.arange(size + 1)
    low, high = np.array([rate_intervals(trials, np.arange(2 * size) < each).tpr for each in events]).T
    rates = np.geomspace(0.01 / size, 0.5, 1000)[:, None]
    for truth in (rates, 1 - rates):
        coverage = (binom.pmf(events, size, truth) * ((low <= truth) & (truth <= high))).sum(axis=1)
        assert coverage.min() >= 0.92
        assert coverage[rates[:, 0] * size >= 0.5].max() <= 0.99


@pytest.mark.parametrize("with_scores", [True, False])
def test_rate_intervals_cover_with_subjects(with_scores):
    covered = 0
    for seed in range(150):
        labels, scores, owners = table(seed, correlation=0.4)
        trials = as_trials(scores if with_scores else scores >= 1, labels, groups=owners)
        low, high = rate_intervals(trials, scores >= 1).fpr
        covered += low <= ndtr(-1.5) <= high
    assert covered >= 139


@pytest.mark.parametrize("grouped", [False, True])
def test_bootstrap_agrees_with_resampling_rows(grouped):
    labels, scores, owners = table(1, correlation=0.3)
    rng, units = np.random.default_rng(0), np.arange(len(labels)).reshape(40 if grouped else len(labels), -1)
    draws = [units[rng.integers(len(units), size=len(units))].ravel() for _ in range(400)]
    slow = [evaluate(labels[rows], scores[rows]) for rows in draws]
    ours = bootstrap(evaluate(labels, scores, groups=owners if grouped else None), replicates=400)
    for name in ("eer_crossing", "auc", "act_dcf", "cllr"):  # the others are corrected for bias
        expected = np.quantile([getattr(each, name) for each in slow], [0.025, 0.975])
        assert ours[name] == pytest.approx(expected, abs=0.2 * np.ptp(expected)), name


def test_bootstrap_resamples_both_people():
    rng = np.random.default_rng(0)
    pairs = np.indices((60, 60)).reshape(2, -1).T
    labels = rng.random(len(pairs)) < 0.5
    scores = rng.normal(size=(60, 2))[pairs[:, 1], labels.astype(int)] + labels
    one, two = (
        bootstrap(evaluate(labels, scores, groups=ids), ["auc"], replicates=200)
        for ids in (pairs[:, 0], pairs)
    )
    assert width(two["auc"]) > 3 * width(one["auc"])


def test_no_errors_is_not_certainty():
    intervals = bootstrap(evaluate([0, 1] * 10, [0, 1] * 10), ["eer", "partial_auc"])
    assert intervals["eer"].low == 0
    assert 0.1 < intervals["eer"].high < 0.3
    assert intervals["partial_auc"].low < 0.9


def test_one_subject_bounds_nothing():
    labels, scores, _ = table(0)
    assert bootstrap(evaluate(labels, scores, groups=labels), ["auc"], replicates=20) == {"auc": (0, 1)}


def test_bootstrap_repeats_and_copes_with_awkward_scores():
    labels = np.tile(["target", "spoof", "nontarget"], 40)
    scores = np.random.default_rng(0).normal(labels == "target").round(1)
    scores[:4] = -np.inf, np.inf, np.nan, np.inf
    options = {"cost_fp": "spoof=3,nontarget=1", "prior": 0.6, "sample_weight": np.arange(1, 121) % 4 * 0.7}
    evaluation = evaluate(labels, scores, **options)
    intervals = bootstrap(evaluation, replicates=100)
    assert intervals == bootstrap(evaluation, replicates=100)
    assert all(low <= getattr(evaluation, name) <= high for name, (low, high) in intervals.items())
    with pytest.raises(InputError, match="did you mean 'min_dcf'"):
        bootstrap(evaluation, ["mindcf"])


@pytest.mark.parametrize("grouped", [False, True])
def test_paired_costs(grouped):
    labels, scores, owners = table(2, correlation=0.2)
    kinds = np.where(np.arange(len(labels)) % 3, "spoof", "nontarget")
    trials = as_trials(scores, labels, kinds=kinds, groups=owners if grouped else None)
    costs = Costs.stated(trials, "spoof=2,nontarget=1", 1, 0.6)
    decisions = [scores >= 0, scores >= 0.02, scores >= 3]
    paired = paired_costs(trials, decisions, costs)
    assert paired.costs == pytest.approx([costs.of_rates(count_rates(trials, each)) for each in decisions])
    assert all(low < cost < high for cost, (low, high) in zip(paired.costs, paired.intervals, strict=True))
    same, near, far = paired.differences(0)
    assert same == (0, 0)
    assert width(near) < width(paired.intervals[0]) / 4
    assert far.low > 0


def test_subgroups_share_one_threshold():
    trials = as_trials(np.zeros(6), [1, 0, 1, 0, 0, 1])
    by = Codes(np.array([0, 0, 1, 1, 1, -1]), ("dev", "field"))
    rows = subgroup_rates(trials, np.array([1, 0, 1, 1, 0, 0], bool), by)
    expected = [(None, 0, None, None), ("dev", 1, 0, 0), ("field", 1, 0.5, 0.5)]
    assert rows.select("subgroup", "tpr", "fpr", "cost").rows() == expected


def test_cost_intervals_cover_with_only_three_subjects():
    def covers(seed):
        rng = np.random.default_rng(seed)
        subjects, labels = np.arange(1200) % 3, np.arange(1200) % 2 == 0
        wrong = rng.random(1200) < rng.normal(0.25, 0.06, 3)[subjects]
        trials = as_trials(np.zeros(1200), labels, groups=subjects)
        low, high = paired_costs(trials, [labels != wrong], Costs()).intervals[0]
        return low <= 0.5 <= high

    assert np.mean([covers(seed) for seed in range(150)]) > 0.9


@pytest.mark.filterwarnings("error")
def test_the_largest_scores_give_intervals_without_a_warning():
    labels = np.arange(60) % 2
    scores = np.where(np.arange(60) % 3, 1e308, -1e308)
    for groups in (None, np.arange(60) % 5):
        assert bootstrap(evaluate(labels, scores, groups=groups), replicates=20)["auc"].high <= 1


ALL = (*FIGURES, "partial_auc")


def figures_of(evaluation):
    return np.array([*(getattr(evaluation, name) for name in FIGURES), evaluation.partial_auc()])


@pytest.mark.parametrize("seed", range(6))
def test_the_figures_of_a_draw_are_those_of_an_evaluation(seed):
    rng, labels = np.random.default_rng(seed), np.tile(["target", "spoof", "nontarget"], 50)
    scores = rng.normal(seed / 2 * (labels == "target")).round(seed % 3)
    costs = {"cost_fp": "spoof=3,nontarget=1", "prior": 0.6} if seed % 2 else {"prior": 0.2}
    evaluation = evaluate(labels, scores, sample_weight=rng.random(150), **costs)
    resampler, expected = Resampler(evaluation), figures_of(evaluation)
    drawn = {name: each for name, each in zip(ALL, expected, strict=True) if name != "act_dcf"}
    losses = resampler.curves(np.stack([resampler.table] * 3)).losses(list(drawn))
    expected = [1 - each if name.endswith("auc") else each for name, each in drawn.items()]
    assert losses[:, 2] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("subjects", "each"), [(None, 1), (40, 4)])
def test_every_figure_is_covered_from_40_positives_up(subjects, each):
    def llrs(noise, labels):
        return 2 * noise + 4 * labels - 2

    grid, both = np.tile(ndtri((np.arange(50_000) + 0.5) / 50_000), 2), np.repeat([1, 0], 50_000)
    truth, rng = figures_of(evaluate(both, llrs(grid, both))), np.random.default_rng(5)
    labels, covered = np.repeat([1, 0], [40 * each, 80 * each]), []
    owners = np.arange(len(labels)) % 40
    for seed in range(300):
        noise = rng.normal(size=len(labels))
        if subjects:
            noise = 0.8 * noise + 0.6 * rng.normal(size=(40, 2))[owners, labels]
        evaluation = evaluate(labels, llrs(noise, labels), groups=subjects and owners)
        low, high = np.array(list(bootstrap(evaluation, ALL, replicates=80, seed=seed).values())).T
        covered.append((low <= truth) & (truth <= high))
    coverage = np.mean(covered, axis=0)
    assert ((coverage >= 0.92) & (coverage <= 0.99)).all(), dict(zip(ALL, coverage, strict=True))


def test_the_bootstrap_takes_counts_for_trials_but_not_weights():
    labels, scores, _ = table(0, each=5)
    plain, weighed, counted = (
        bootstrap(evaluate(labels, scores, **options), ["auc"])["auc"]
        for options in ({}, {"sample_weight": np.full(200, 100)}, {"counts": np.full(200, 100)})
    )
    assert weighed == pytest.approx(plain, abs=0.01)
    assert width(counted) == pytest.approx(width(plain) / 10, rel=0.25)
