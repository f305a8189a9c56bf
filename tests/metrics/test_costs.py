import numpy as np
import polars as pl
import pytest

from scorefuse.base.errors import InputError
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.evaluation import evaluate
from scorefuse.metrics.rates import Rates, count_rates
from scorefuse.trials.arrays import as_trials

PRICES = {"cost_fp": "spoof=20, nontarget=10", "cost_fn": 1, "prior": "spoof=0.05,nontarget=0.05"}
LABELS = np.repeat(["target", "nontarget", "spoof"], [30, 50, 20])
SCORES = np.random.default_rng(0).normal(np.repeat([2, 0, 1], [30, 50, 20]))
TRIALS = as_trials(SCORES, LABELS)


def slow_a_dcf(threshold):
    target, nontarget, spoof = (
        (SCORES[kind == LABELS] >= threshold).mean() for kind in ("target", "nontarget", "spoof")
    )
    return (0.9 * (1 - target) + 10 * 0.05 * nontarget + 20 * 0.05 * spoof) / 0.9


def test_a_dcf():
    costs, accepted = Costs.stated(TRIALS, **PRICES), SCORES >= 1
    rates = count_rates(TRIALS, accepted)
    assert (costs.prior, costs.cost_fp) == pytest.approx((0.9, 15))
    assert costs.dcf(rates) == pytest.approx(slow_a_dcf(1))
    assert costs.fnr_weight - costs.gains(TRIALS)[accepted].sum() == pytest.approx(costs.of_rates(rates))
    assert evaluate(LABELS, SCORES, **PRICES).min_dcf == pytest.approx(min(map(slow_a_dcf, SCORES)))
    assert evaluate(LABELS, SCORES, **PRICES).eer == evaluate(LABELS, SCORES).eer


def test_remixing_gives_each_kind_its_share_of_the_cost_once():
    costs = Costs.stated(TRIALS, **PRICES)
    remixed = costs.remixed(TRIALS)
    assert remixed.weights[LABELS == "spoof"].sum() == pytest.approx(70 * 2 / 3)
    assert (remixed.positives, remixed.negatives) == pytest.approx((30, 70))
    assert costs.remixed(remixed).weights == pytest.approx(remixed.weights)
    assert Costs().remixed(TRIALS) is TRIALS


def test_a_part_that_lacks_a_kind_is_still_priced():
    costs, part = Costs.stated(TRIALS, **PRICES), TRIALS.take(LABELS != "spoof")
    rates = count_rates(part, part.scores[:, 0] >= 1)
    assert costs.of_rates(rates) == pytest.approx(costs.of(rates.fpr, rates.fnr))


def test_one_prior_keeps_the_mix_of_the_table():
    costs = Costs.stated(TRIALS, PRICES["cost_fp"], 1, "data")
    assert [kind.prior for kind in costs.kinds] == pytest.approx([0.5, 0.2])
    assert Costs.stated(TRIALS, "3", 1, "0.1") == Costs(3, 1, 0.1)


@pytest.mark.parametrize(
    ("cost_fp", "prior", "message"),
    [
        ("spoof=20,nontarget=10", None, "need a prior"),
        ("spoof=20", 0.5, "lacks 'nontarget'"),
        ("spof=20,nontarget=1", 0.5, "did you mean 'spoof'"),
        ("spoof=2,spoof=3", 0.5, "twice"),
        ("spoof=nan,nontarget=1", 0.5, "finite"),
        ("dear", 0.5, "must be a number"),
        (-1, 0.5, "0 or more"),
        (1, "spoof=0.5,nontarget=0.5", "less than 1"),
        (1, 1.0, "between 0 and 1"),
    ],
)
def test_bad_costs(cost_fp, prior, message):
    with pytest.raises(InputError, match=message):
        Costs.stated(TRIALS, cost_fp, 1, prior)


def test_rates_keep_kinds_apart(case):
    path, expected = case("three_class_labels")
    table = pl.read_csv(path)
    accepted = ((table["asv"] >= 0.6) & (table["cm"] >= 4)).to_numpy()
    rates = count_rates(as_trials(table["asv"], table["label"]), accepted)
    assert rates.fpr_by_kind | {"target": rates.tpr} == expected["accept_rate_of_asv_ge_0.6_and_cm_ge_4"]


def test_chunks_add_up_and_an_absent_class_has_no_rate():
    chunks = [count_rates(TRIALS.take(rows), SCORES[rows] >= 1) for rows in np.split(np.arange(100), 4)]
    assert sum(chunks, Rates()) == count_rates(TRIALS, SCORES >= 1)
    assert chunks[0].summary()["fpr"] is None
