import json
import math

import numpy as np
import polars as pl
import pytest
from llreval.cllr import cllr, min_cllr
from llreval.pav_rocch import PAV, ROCCH
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import det_curve, roc_auc_score, roc_curve

from scorefuse.base.errors import InputError, RequirementError
from scorefuse.metrics.curve import Curve
from scorefuse.metrics.evaluation import FIGURES, Evaluation, epc, evaluate

SEEDS = range(25)


def draw(seed):
    """Labels, scores and whole weights. Sizes, ties and the direction of the signal all vary."""
    rng = np.random.default_rng(seed)
    size = rng.choice([6, 40, 400])
    labels = np.append(rng.random(size) < rng.uniform(0.1, 0.9), [True, False])
    scores = rng.normal(labels * rng.uniform(-1, 4)).round(rng.choice([0, 1, 9]))
    return labels, scores, np.append(rng.integers(0, 4, size), [1, 1])


def slow_points(labels, scores):
    thresholds = [*np.unique(scores), math.inf]
    return [((scores[~labels] >= t).mean(), (scores[labels] < t).mean()) for t in thresholds]


def figures(evaluation):
    return [getattr(evaluation, name) for name in FIGURES] + [evaluation.partial_auc(0.3)]


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_llreval(seed):
    labels, scores, _ = draw(seed)
    ours, pav = evaluate(labels, scores, prior=0.2), PAV(scores, labels.astype(int))
    assert ours.eer == pytest.approx(ROCCH(pav).EER(), abs=1e-5)  # llreval finds it by iteration
    assert ours.min_cllr == pytest.approx(min_cllr(pav), abs=1e-8)
    assert ours.cllr == pytest.approx(cllr(scores[labels], scores[~labels]))
    assert ours.min_dcf == pytest.approx(ROCCH(pav).Bayes_error_rate(math.log(0.25)) / 0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_scikit_learn(seed):
    labels, scores, weights = draw(seed)
    weights = (weights + 1) * 0.37
    ours = evaluate(labels, scores, sample_weight=weights)
    fpr, tpr, thresholds = roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)
    assert np.allclose([ours.roc.thresholds, ours.roc.fpr, ours.roc.tpr], np.flip([thresholds, fpr, tpr], 1))
    assert ours.auc == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    partial = roc_auc_score(labels, scores, sample_weight=weights, max_fpr=0.23)
    assert ours.partial_auc(0.23, standardized=True) == pytest.approx(partial)
    posterior = IsotonicRegression().fit_transform(scores, labels, sample_weight=weights)
    odds = ours.pav(scores) + math.log(ours.positives / ours.negatives)
    assert 1 / (1 + np.exp(-odds)) == pytest.approx(posterior)


def test_det_is_on_the_normal_scale():
    from scipy.special import ndtr

    labels, scores, _ = draw(2)
    det = evaluate(labels, scores).det
    fpr, fnr, thresholds = det_curve(labels, scores)
    rows = np.isin(det.thresholds, thresholds)
    assert np.allclose([ndtr(det.fpr[rows]), ndtr(det.fnr[rows])], [fpr, fnr])


@pytest.mark.parametrize("seed", SEEDS)
def test_points_agree_with_trying_every_threshold(seed):
    labels, scores, _ = draw(seed)
    ours, points = evaluate(labels, scores), slow_points(labels, scores)
    nearest = min(points, key=lambda point: (round(abs(point[0] - point[1]), 12), sum(point)))
    assert ours.eer_crossing == pytest.approx(sum(nearest) / 2)
    assert ours.hter(ours.eer_threshold) == pytest.approx(ours.eer_crossing)
    assert ours.min_hter == pytest.approx(min(map(sum, points)) / 2)
    for most in (0, 0.1, 0.5, 1):
        rates = ours.rates_at(ours.threshold_at(fpr=most))
        assert (rates.fnr, rates.fpr) == min((fnr, fpr) for fpr, fnr in points if fpr <= most)
        rates = ours.rates_at(ours.threshold_at(fnr=most))
        assert (rates.fpr, rates.fnr) == min((fpr, fnr) for fpr, fnr in points if fnr <= most)


@pytest.mark.parametrize("seed", SEEDS)
def test_weights_merged_counts_row_order_and_direction_change_nothing(seed):
    labels, scores, weights = draw(seed)
    expected = pytest.approx(figures(evaluate(labels.repeat(weights), scores.repeat(weights))))
    assert figures(evaluate(labels, scores, sample_weight=weights)) == expected
    assert figures(evaluate(labels[::-1], -scores[::-1], sample_weight=weights[::-1], lower=True)) == expected
    distinct, rows = np.unique(scores, return_inverse=True)
    counts = (np.bincount(rows, weights * side) for side in (labels, ~labels))
    assert figures(Evaluation(Curve.from_counts(distinct, *counts))) == expected


@pytest.mark.parametrize(
    ("name", "column", "part", "lower"),
    [
        *(
            (name, "score", None, False)
            for name in (
                "ties_row_order",
                "constant_score",
                "eer_definitions",
                "reject_all_endpoint",
                "far_target_overshoot",
                "too_few_negatives",
                "label_words",
                "auto_direction_bias",
                "isotonic_plateau",
                "infinite_scores",
                "float32_threshold",
            )
        ),
        ("distance_polarity", "distance", "on_negated_distance", True),
        ("distance_polarity", "distance", "taken_as_similarity_wrong", False),
        ("censored_scores", "reported", "reported", False),
        ("three_class_labels", "asv", "asv_vs_pooled", False),
    ],
)
def test_hard_cases(case, name, column, part, lower):
    path, expected = case(name)
    expected, table = (
        expected[part] if part else expected,
        pl.read_csv(path, schema_overrides={column: pl.Float64}),
    )
    ours = evaluate(table["label"], table[column], lower=lower, prior=0.01)
    keys = ("n_pos", "n_neg", "auc", "eer_rocch", "eer_nearest", "min_hter", "min_dcf_p0.01")
    measured = (
        ours.positives,
        ours.negatives,
        ours.auc,
        ours.eer,
        ours.eer_crossing,
        ours.min_hter,
        ours.min_dcf,
    )
    assert measured == pytest.approx([expected[key] for key in keys])
    assert json.loads(json.dumps(ours.summary(), allow_nan=False))["eer"] == ours.eer


def test_counts_past_float32_stay_exact(case):
    path, expected = case("low_precision_counts")
    table = pl.read_csv(path)
    ours = evaluate(table["label"], table["score"], sample_weight=table["weight"])
    assert (ours.positives, ours.rates_at(0.9).fn) == (expected["n_pos"], expected["false_rejects_at_0.9"])
    assert (ours.eer, ours.eer_crossing) == pytest.approx((expected["eer_rocch"], expected["eer_nearest"]))


def test_a_distance_gets_a_threshold_in_its_own_units(case):
    table = pl.read_csv(case("distance_polarity")[0])
    point = evaluate(table["label"], table["distance"], lower=True).point_at(fpr=0)
    assert 0.4 <= point.threshold < 0.5
    assert (point.fpr, point.fnr) == (0, 0.25)


def test_infinite_scores():
    assert evaluate([1, 1, 0], [-np.inf, 1, 0]).cllr == math.inf
    assert evaluate([1, 0], [np.inf, -np.inf]).cllr == 0
    with pytest.raises(RequirementError, match="infinity"):
        evaluate([1, 0], [1, np.inf]).threshold_at(fpr=0)


def test_missing_scores_are_counted_and_inputs_left_alone():
    scores = np.array([3, np.nan, 2, 1, np.nan])
    ours = evaluate([1, 1, 0, 0, 0], scores, sample_weight=[1, 2, 1, 1, 3])
    assert (ours.positives, ours.negatives, ours.missing, ours.eer) == (1, 2, 5, 0)
    assert np.array_equal(scores, [3, np.nan, 2, 1, np.nan], equal_nan=True)


def test_ape_and_act_dcf_use_the_bayes_threshold():
    labels, scores, _ = draw(3)
    ours = evaluate(labels, scores, prior=0.2)
    error = 0.2 * (scores[labels] < math.log(4)).mean() + 0.8 * (scores[~labels] >= math.log(4)).mean()
    ape = ours.ape(-math.log(4))
    assert ours.act_dcf == pytest.approx(error / 0.2)
    assert (*ape.actual, *ape.minimum, *ape.default) == pytest.approx((error, 0.2 * ours.min_dcf, 0.2))


def test_epc_keeps_the_development_threshold(case):
    table = pl.read_csv(case("threshold_transfer")[0])
    dev, field = (evaluate(part["label"], part["score"]) for part in table.partition_by("group"))
    assert epc(dev, dev).hter.max() == 0
    assert field.eer == 0
    assert epc(dev, field, [0.5]).fpr[0] >= 2 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate([0, 0], [1, 2]), "no positive trials"),
        (lambda: evaluate([1, 0], [1, np.nan]), "no negative trials have a score"),
        (lambda: evaluate([1, 2], [1, 2]), "positive="),
        (lambda: evaluate([1, 0], [1, 2, 3]), "3 trials but 2 labels"),
        (lambda: evaluate([1, 0], [1, 2], cost_fp=3), "need a prior"),
        (lambda: evaluate([1, 0], [1, 2]).rates_at(math.nan), "NaN"),
        (lambda: evaluate([1, 0], [1, 2]).threshold_at(fpr=2), "between 0 and 1"),
        (lambda: evaluate([1, 0], [1, 2]).threshold_at(), "either"),
        (lambda: evaluate([1, 0], [1, 2]).partial_auc(0), "max_fpr"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
