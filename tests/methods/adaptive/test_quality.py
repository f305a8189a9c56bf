import numpy as np
import pytest
from scipy.special import expit

import scorefuse as sf
from scorefuse.methods import QualityProduct, QualitySum
from tests.methods.adaptive.tables import by_device, by_quality, error, fitted, scores_only

METHODS = ["logistic", "quality-sum", "quality-product", "quality-logistic", "quality-gmm"]
BOTH = ["qa", "qb"]


def test_given_weights_follow_their_formulas():
    columns, labels = by_quality(300, 0)
    columns |= {name: expit(columns[name]) for name in "ab"}
    share = columns["qa"] / (columns["qa"] + columns["qb"])
    added, multiplied = (
        fitted(method("given", normalize="none"), (columns, labels), quality=BOTH).score(columns)
        for method in (QualitySum, QualityProduct)
    )
    np.testing.assert_allclose(added, share * columns["a"] + (1 - share) * columns["b"])
    np.testing.assert_allclose(np.exp(multiplied), columns["a"] ** share * columns["b"] ** (1 - share))


def test_weights_are_shared_among_the_scores_that_are_present():
    model = fitted(QualitySum("given", normalize="none"), by_quality(300, 0), quality=BOTH)
    rows = {"a": [1.0, 1.0, 1.0], "b": [None, 2.0, 2.0], "qa": [0.0, 0.0, np.inf], "qb": [1.0, 0.0, 1.0]}
    np.testing.assert_allclose(model.score(rows), [1, 1.5, 1])


def test_interactions_recover_the_true_ratio():
    columns, labels = by_quality(20_000, 0)
    truth = 4 * (columns["qa"] * columns["a"] + columns["qb"] * columns["b"])
    scores = fitted("quality-logistic", (columns, labels), quality=BOTH).score(columns)
    assert np.abs(scores - truth).mean() < 0.2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("make", "quality"), [(by_quality, BOTH), (by_device, "device")])
def test_a_known_effect_is_a_clear_gain(method, make, quality):
    train, new = make(3000, 0), make(20_000, 1)
    assert error(fitted(method, train, quality=quality), new) < 0.92 * error(
        fitted("logistic", scores_only(train)), new
    )


@pytest.mark.parametrize("method", ["logistic", "quality-sum", "quality-logistic"])
def test_quality_that_says_nothing_is_not_used(method):
    model = fitted(method, by_quality(2000, 0, effect=0), quality=BOTH)
    assert "is not used" in model.notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_missing_infinite_and_unseen_measures_give_sensible_scores(method):
    numeric, named = (
        fitted(method, by_quality(1000, 0), quality=BOTH),
        fitted(method, by_device(1000, 0), quality="device"),
    )
    odd = [None, np.inf, -np.inf, 1e300]
    for score in (3.0, -3.0):
        rows = {
            "a": [score] * 4,
            "b": [score] * 4,
            "qa": odd,
            "qb": [0.8] * 4,
            "device": ["fax", None, "", "web"],
        }
        assert numeric.decide(rows).tolist() == named.decide(rows).tolist() == [score > 0] * 4


def test_a_missing_measure_can_itself_be_informative():
    tables = [by_device(3000, seed) for seed in (0, 1)]
    for columns, _ in tables:
        columns["device"] = np.where(columns["device"] == "phone", np.nan, 1.0)
    plain = fitted("logistic", scores_only(tables[0]))
    assert error(fitted("logistic", tables[0], quality="device"), tables[1]) < 0.8 * error(plain, tables[1])


def test_given_weights_need_a_number_for_each_detector():
    with pytest.raises(sf.InputError, match="one quality column of numbers"):
        fitted(QualitySum("given"), by_device(100, 0), quality="device")
