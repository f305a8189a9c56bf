"""The user's own rule, and rules as they are printed, on synthetic scores."""

import sqlite3
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import scorefuse as sf
from scorefuse.cli import main
from scorefuse.methods.decision.truth_tables import monotone_tables
from scorefuse.model.forms.rule import BooleanRule
from scorefuse.policy.decision import Policy

GRID = dict(zip("abc", np.array(list(product([0.0, 1, 2, 3, np.nan], repeat=3))).T, strict=True))


def table(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    scores = {
        name: (rng.normal(size=rows) + shift * y).round(2) for name, shift in (("a", 2), ("b", -2), ("c", 1))
    }
    return pl.DataFrame(scores | {"label": y})


@pytest.mark.parametrize(
    ("text", "python"),
    [
        ('"a" >= 2 or b>2', "(a >= 2) | (b > 2)"),
        ("a < 2 AND b <= 1 or c > 0", "(a < 2) & (b <= 1) | (c > 0)"),
        ("accept when not (a >= 1) and b ≥ 1", "~(a >= 1) & (b >= 1)"),
        ("a > 0 and a < 3 or b < -1e-3", "(a > 0) & (a < 3)"),
        (
            "at least 2 of (a >= 1, b < 2, (c >= 3 or a >= 3))",
            "1 * (a >= 1) + (b < 2) + ((c >= 3) | (a >= 3)) >= 2",
        ),
        ("a is present and b >= 1 or c is missing and b >= 3", "(a == a) & (b >= 1) | (c != c) & (b >= 3)"),
        ("0.1 * [a >= 1] + 0.7 * [b >= 1] - [c >= 3] - 0.8 >= 0", "(a >= 1) & (b >= 1) & ~(c >= 3)"),
    ],
)
def test_a_rule_decides_as_written_and_as_printed_and_in_sql(text, python, tmp_path):
    model = sf.rule(text)
    model.save(tmp_path / "rule.json")
    for each in (model, sf.rule(str(model)), sf.load(tmp_path / "rule.json")):
        assert each.decide(GRID).tolist() == eval(python, dict(GRID)).tolist()
    with sqlite3.connect(":memory:") as base:
        base.execute("create table trials (a real, b real, c real)")
        base.executemany("insert into trials values (?, ?, ?)", zip(*GRID.values(), strict=True))
        query = sf.export(model, "sql", dialect="sqlite", table="trials").strip().rstrip(";")
        rows = base.execute(f"select decision from ({query})")
        assert [bool(row[0]) for row in rows] == model.decide(GRID).tolist()
    base.close()


def test_names_directions_and_gaps():
    model = sf.rule("Ca (mg/dl) > 2.5 and 'x >= y' <= 1 and not risk >= 3", on_missing="accept")
    assert (model.detectors, model.lower) == (("Ca (mg/dl)", "x >= y", "risk"), ("x >= y", "risk"))
    assert str(model) == 'accept when "Ca (mg/dl)" > 2.5 and "x >= y" <= 1 and not (risk >= 3)'
    assert model.decide([[np.nan, 1, 2], [2.5, 1, 2]]).tolist() == [True, False]
    assert sf.rule("a is present and b >= 1", "accept").decide([[np.nan, 1], [0, 1]]).tolist() == [
        False,
        True,
    ]


WORDS = ["or", "NOT", "and", "at", "least", "is", "present", "true", "accept", "when", "1", "2 * ", "e5", "x"]
NAMES = st.lists(st.sampled_from([*WORDS, *" \n\"'`()[],<=≥-+."]), min_size=1, max_size=4).map("".join)
TESTS = st.sampled_from([">= 1", "> 1", "< 2", "<= 0.5", ">= 3", "is present", "is missing"])
GATES = ["not ({})", "({} and {})", "({} or {})", "(2 * [{}] + [{}] + [{}] + [{}] >= 3)"]


@st.composite
def rules(draw, depth=2):
    """With `{0}` to `{2}` for the names."""
    if not depth or draw(st.integers(0, 3)) == 3:
        return f"{{{draw(st.integers(0, 2))}}} {draw(TESTS)}"
    gate = draw(st.sampled_from(GATES))
    return gate.format(*(draw(rules(depth - 1)) for _ in range(gate.count("{}"))))


@settings(max_examples=100, deadline=None)
@given(st.lists(NAMES | st.text(), min_size=3, max_size=3, unique=True), rules(), st.booleans())
def test_a_printed_rule_reads_back_whatever_its_detectors_are_called(names, template, accepts_gaps):
    text = template.format(*("'" + name.replace("'", "''") + "'" for name in names))
    scores, on_missing = dict(zip(names, GRID.values(), strict=True)), "accept" if accepts_gaps else "reject"
    try:
        model = sf.rule(text, on_missing)
    except sf.InputError as error:
        assert "every trial" in str(error) or "more than 12" in str(error)
        assume(False)
    again = sf.rule(str(model), on_missing)
    assert np.array_equal(again.decide(scores), model.decide(scores))


def test_a_wide_weighted_vote_reads_back_with_quoted_names():
    model = sf.rule(" + ".join(f'{at + 2} * ["{at} * x" >= 0.5]' for at in range(13)) + " >= 50")
    assert sf.rule(str(model)) == model


def test_a_wide_rule_is_one_count_or_weighted_vote():
    scores, votes = np.random.default_rng(0).random((200, 14)), [f"s{at} >= 0.5" for at in range(14)]
    counted = sf.rule(f"at least 7 of ({', '.join(votes)})")
    weighed = sf.rule(" + ".join(f"{at + 1} * [{vote}]" for at, vote in enumerate(votes)) + " >= 50")
    assert (counted.decide(scores) == ((scores >= 0.5).sum(axis=1) >= 7)).all()
    assert (weighed.decide(scores) == ((scores >= 0.5) @ np.arange(1, 15) >= 50)).all()
    with pytest.raises(sf.InputError, match="more than 12 cut-offs"):
        sf.rule(" and ".join(votes) + " or s0 >= 2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a or b", "character 3: expected >="),
        ("a >= high", "expected a number, not 'high'"),
        ("a == 1", "expected >="),
        ("a >= 1e999", "too large"),
        ("0.5 * a + 2 * b >= 1", "cannot add or multiply"),
        ("a >= 1 or not a >= 1", "accepts every trial"),
        ("a >= 1 b >= 2", "expected 'and', 'or' or the end"),
    ],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(sf.InputError, match=cause):
        sf.rule(text)


def test_every_printed_rule_reads_back_and_long_ones_are_weighted_votes():
    patterns, texts = np.array(list(product([0.0, 1.0], repeat=5))), []
    for answers in monotone_tables(5)[1:-1:40]:
        form = BooleanRule(columns=range(5), thresholds=[1.0] * 5, table="".join(map(str, answers * 1)))
        texts.append(
            str(sf.Model(method="rule", detectors=tuple("abcde"), forms=(form,), policy=Policy(0.5)))
        )
        assert (sf.rule(texts[-1]).decide(dict(zip("abcde", patterns.T, strict=True))) == answers).all()
    assert 0 < sum("[" in text for text in texts) < len(texts)
    long = "a >= 1 and (b >= 1 or c >= 1 or d >= 1) or b >= 1 and c >= 1 and d >= 1"
    assert str(sf.rule(long)) == "accept when 2 * [a >= 1] + [b >= 1] + [c >= 1] + [d >= 1] >= 3"


def test_fit_moves_nothing_and_tests_on_all_trials(tmp_path):
    frame, text = table(), "a >= 0.555 or b < -1.5 or a >= 99"
    result = sf.fit(frame, rule=text, require="tpr>=0.9")
    accepted = frame.select((pl.col("a") >= 0.555) | (pl.col("b") < -1.5))[:, 0]
    assert str(result.model) == str(sf.rule(text))
    assert result.outcome.rates.tpr == pytest.approx(accepted.filter(frame["label"]).mean())
    assert result.model.certificate == sf.certify(sf.rule(text), frame, frame["label"], require="tpr>=0.9")
    assert result.model.certificate.evidence[0].trials == frame["label"].sum()
    assert result.model.llr({"a": 3, "b": 0}) > 0 > result.model.llr({"a": 0, "b": 0})
    assert sf.assess(frame, sf.rule(text)).outcome.rates == result.outcome.rates
    result.to_html(tmp_path / "page.html")
    for confidence in (0.95, None):
        with pytest.raises(sf.RequirementError):
            sf.fit(frame, rule=text, require="tpr>=0.995", confidence=confidence)
    for options in ({"method": "logistic"}, {"threshold": 0}, {"lower": ["a"]}):
        with pytest.raises(sf.InputError, match="a given rule is not fitted"):
            sf.fit(frame, rule=text, **options)


def test_the_command(tmp_path):
    table().write_csv(data := tmp_path / "scores.csv")
    assert not main(["fit", str(data), "--rule", "a > 1 or b <= -1", "-o", str(tmp_path / "m.json")])
    assert str(sf.load(tmp_path / "m.json")) == "accept when a > 1 or b <= -1"
