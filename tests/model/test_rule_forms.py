from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

from scorefuse.model.chain import transform
from scorefuse.model.forms.base import Term
from scorefuse.model.forms.rule import BooleanRule, RuleMargin
from scorefuse.trials.table import Inputs


def run(form, scores):
    scores = np.array(scores, dtype=float)
    return transform((form,), Inputs(scores=scores, detectors=tuple(map(str, range(scores.shape[1])))))[:, 0]


def rule_of(table, **more):
    width = len(table).bit_length() - 1
    return BooleanRule(columns=list(range(width)), thresholds=[1.0] * width, table=table, **more)


def table_of(function):
    votes = product([0, 1], repeat=function.__code__.co_argcount)
    return "".join(str(int(bool(function(*each)))) for each in votes)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a, b: a and b, "a and b"),
        (lambda a, b: b, "b"),
        (lambda a, b, c: (a and b) or c, "(a and b) or c"),
        (lambda a, b, c, d: (a or b) and (c or d), "(a or b) and (c or d)"),
        (lambda a, b, c, d: a and b + c + d >= 2, "a and at least 2 of (b, c, d)"),
        (lambda a, b: a != b, "(not (a) and b) or (a and not (b))"),
        (lambda a: True, "true"),
        (lambda a: False, "false"),
    ],
)
def test_a_rule_reads_as_its_shortest_formula(function, words):
    [term] = rule_of(table_of(function)).describe([Term(name) for name in "abcd"])
    assert term.condition and term.text.replace(" >= 1", "") == words


def test_a_lower_detector_is_worded_in_its_own_units():
    rule = BooleanRule(columns=[0], thresholds=[-0.4], table="01")
    assert rule.describe([Term("distance", negated=True)])[0].text == "distance <= 0.4"


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 9])
def test_any_table_is_scored_as_written_and_missing_votes_as_told(width):
    rng, votes = np.random.default_rng(width), np.array(list(product([0.0, 1.0], repeat=width)))
    for _ in range(60 // width**2 + 1):
        answers = rng.random(1 << width) < 0.5
        answers[0], answers[-1] = ~answers[-1], answers[-1]
        table = "".join("01"[answer] for answer in answers.tolist())
        np.testing.assert_array_equal(run(rule_of(table), np.where(votes, 1, np.nan)), answers)
        np.testing.assert_array_equal(run(rule_of(table), np.where(votes, np.inf, 0.999)), answers)
        flagging = rule_of(table, missing_votes_yes=True)
        np.testing.assert_array_equal(run(flagging, np.where(votes, np.nan, -np.inf)), answers)


@pytest.mark.parametrize("least", [1, 7, 20])
def test_the_margin_of_a_count_is_an_order_statistic(least):
    scores = np.random.default_rng(0).standard_normal((50, 20))
    fields = {"columns": list(range(20)), "thresholds": [0.5] * 20, "at_least": least}
    margins = run(RuleMargin(**fields, scales=[2.0] * 20), scores)
    np.testing.assert_allclose(margins, (np.sort(scores)[:, -least] - 0.5) / 2)
    np.testing.assert_array_equal(run(BooleanRule(**fields), scores), margins >= 0)


def test_a_margin_stays_finite():
    margin = RuleMargin(columns=[0], thresholds=[1e308], scales=[1e290], table="01")
    assert np.isfinite(run(margin, [[np.inf], [-np.inf], [np.nan], [-1e308]])).all()


@pytest.mark.parametrize(
    "fields",
    [{"table": "011"}, {"table": "01x1"}, {}, {"table": "0001", "at_least": 1}, {"at_least": 9}],
)
def test_a_damaged_rule_is_refused(fields):
    with pytest.raises(ValidationError):
        BooleanRule(columns=[0, 1], thresholds=[0.0, 0.0], **fields)
