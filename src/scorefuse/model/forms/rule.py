"""Forms on thresholded scores: a Boolean rule, its continuous twin, and graded votes."""

import sys
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from scorefuse.model import graph
from scorefuse.model.forms.base import (
    MISSING,
    PRESENT,
    Form,
    Index,
    Number,
    Precision,
    Term,
    Vector,
    comparison,
    short_bound,
)
from scorefuse.model.forms.linear import Linear
from scorefuse.model.formula import Formula, Gate, Vote, at_least, formula_of, length, vote_weights
from scorefuse.model.graph import Condition, Value

MAX_DETECTORS = 12  # in one truth table, which doubles in size with each
MAX_WRITTEN = 200  # a formula with more votes than this is looked up instead of written out
_SHORT = 5  # votes, up to which a formula reads better than a weighted vote
MAX_MARGIN = 1e6  # scales from a threshold: beyond any real score, and where infinite or missing ones lie


class _Votes(Form):
    """Each of `columns` votes yes from its threshold up. Either `table` or `at_least` joins the votes."""

    columns: tuple[Index, ...]
    thresholds: Vector
    # A 0 or 1 for each pattern of votes, read as a binary number whose highest bit is the first column.
    table: Annotated[str, Field(pattern="^[01]+$", max_length=1 << MAX_DETECTORS)] | None = None
    at_least: Index | None = None
    missing_votes_yes: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.thresholds) != len(self.columns):
            raise ValueError("a rule needs one threshold for each column")
        if (self.table is None) == (self.at_least is None):
            raise ValueError("a rule needs either table or at_least")
        if self.table is not None and len(self.table) != 1 << len(self.columns):
            raise ValueError("a rule's table needs one entry for each pattern of votes")
        if self.at_least is not None and self.at_least > len(self.columns) + 1:
            raise ValueError("a rule's at_least cannot be more than one above its number of columns")
        return self

    @property
    def formula(self) -> Formula:
        return formula_of(self.table) if self.table else at_least(self.at_least or 0, len(self.columns))


class BooleanRule(_Votes):
    """1 where the rule accepts, else 0. Even a constant rule answers only if one of its columns is there."""

    kind = "rule"

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        formula = self.formula
        if self.columns and not length(formula) and (formula == Gate(0, ())) != self.missing_votes_yes:
            scored = graph.any_of(graph.present(columns[at]) for at in self.columns)
            return [graph.where(scored, float(not self.missing_votes_yes), float(self.missing_votes_yes))]
        if self.table is None or length(formula) <= MAX_WRITTEN:
            return [graph.where(self._holds(formula, columns), 1.0, 0.0)]
        votes = [self._holds(Vote(position), columns) for position in reversed(range(len(self.columns)))]
        pattern = graph.total(graph.where(vote, 2.0**bit, 0.0) for bit, vote in enumerate(votes))
        return [graph.take(pattern, [float(answer) for answer in self.table])]

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        votes = [
            comparison(columns[at], level) for at, level in zip(self.columns, self.thresholds, strict=True)
        ]
        written, texts = length(self.formula), []
        if self.table is None or written <= MAX_WRITTEN:
            texts.append(_in_words(self.formula, votes))
        if self.table and written > max(len(votes), _SHORT) and (weighted := vote_weights(self.table)):
            weights, least = weighted
            parts = [f"{weight} * " * (weight > 1) + f"[{votes[at]}]" for at, weight in weights]
            texts.append(f"{' + '.join(parts)} >= {least}")
        looked_up = f"the model's truth table accepts the votes ({', '.join(votes)})"
        return [Term(min(texts, key=len, default=looked_up), condition=True)]

    def with_votes_fixed(self, answers: Mapping[int, bool]) -> "BooleanRule":
        """The rule when the votes at some positions are known, without those that then no longer matter."""
        kept, table, least = [at for at in range(len(self.columns)) if at not in answers], None, None
        if self.table is None:
            least = min(max((self.at_least or 0) - sum(answers.values()), 0), len(kept) + 1)
        else:
            cube = np.array(list(self.table)).reshape([2] * len(self.columns))
            for at, answer in answers.items():
                cube = cube.take([int(answer)], at)
            for at in kept.copy():
                if (cube == cube.take([0], at)).all():
                    cube = cube.take([0], at)
                    kept.remove(at)
            table = "".join(cube.ravel())
        return BooleanRule(
            columns=tuple(self.columns[at] for at in kept),
            thresholds=tuple(self.thresholds[at] for at in kept),
            table=table,
            at_least=least,
            missing_votes_yes=self.missing_votes_yes,
        )

    def _holds(self, formula: Formula, columns: Sequence[Value]) -> Condition:
        if isinstance(formula, Vote):
            score, threshold = columns[self.columns[formula.position]], self.thresholds[formula.position]
            bound, strict = short_bound(threshold)
            yes, no = (score > bound, score <= bound) if strict else (score >= bound, score < bound)
            test = yes if formula.yes else no
            return (
                graph.any_of([test, graph.missing(score)]) if formula.yes == self.missing_votes_yes else test
            )
        tests = [self._holds(part, columns) for part in formula.parts]
        if formula.least == 1:
            return graph.any_of(tests)
        if formula.least == len(tests):
            return graph.all_of(tests)
        return graph.total(graph.where(test, 1.0, 0.0) for test in tests) >= float(formula.least)


class Span(NamedTuple):
    """The range of a detector's scores in training."""

    low: Number
    high: Number
    gaps: bool


class RuleMargin(_Votes):
    """How far all thresholds could rise, each in units of its scale, before a monotone rule rejects.

    `and` becomes the minimum of the scaled distances to the thresholds, and `or` the maximum. A score beyond
    its span counts as that end of it, and so does a gap where the span has none. A threshold that has moved
    past a span thus gets the same vote from every score, and the printed rule can leave it out.
    """

    kind = "rule-margin"
    scales: tuple[Annotated[Number, Field(gt=0)], ...]
    precisions: tuple[Precision | None, ...] = ()  # of `columns`, only to print their cut-offs
    spans: tuple[Span | None, ...] = ()  # of `columns`

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if {len(self.scales), *filter(None, (len(self.precisions), len(self.spans)))} != {len(self.columns)}:
            raise ValueError(
                "a rule's margin needs one scale for each column, and so for precisions and spans"
            )
        return self

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [_margin(self.formula, [self._distance(columns[at], k) for k, at in enumerate(self.columns)])]

    def describe_cut(self, columns: Sequence[Term], threshold: float) -> Term | None:
        return self.rule_at(threshold).describe(columns)[0] if abs(threshold) < MAX_MARGIN else None

    def rule_at(self, threshold: float) -> BooleanRule:
        """The plain rule that accepts where the margin reaches `threshold`, with its cut-offs as printed."""
        levels = []
        for position, (start, scale) in enumerate(zip(self.thresholds, self.scales, strict=True)):
            if (level := start + threshold * scale) not in (PRESENT, MISSING):
                level, precision = float(f"{level:.12g}"), self.precisions and self.precisions[position]
                level = precision.rounded_up(level) if precision else level
            levels.append(level)
        return self.cut(threshold, levels)

    def cut(self, threshold: float, levels: Sequence[float]) -> BooleanRule:
        """The rule that accepts from `threshold` up, which has moved the votes' own to these `levels`."""
        moved, fixed = list(levels), {}
        for position in range(len(moved)):
            least, most, of_gap = (each >= threshold for each in self._ends(position))
            if least == most == of_gap:
                fixed[position] = least
            elif least == most:
                moved[position] = PRESENT if least else MISSING
        rule = BooleanRule(
            columns=self.columns,
            thresholds=tuple(moved),
            table=self.table,
            at_least=self.at_least,
            missing_votes_yes=self.missing_votes_yes,
        )
        return rule.with_votes_fixed(fixed) if fixed else rule

    def _ends(self, position: int) -> tuple[float, float, float]:
        """A vote's least and greatest distance, and that of a gap."""
        ends = beyond = [-MAX_MARGIN, MAX_MARGIN]
        if span := self.spans and self.spans[position]:
            distances = ((each - self.thresholds[position]) / self.scales[position] for each in span[:2])
            ends = [min(max(each, -MAX_MARGIN), MAX_MARGIN) for each in distances]
        return ends[0], ends[1], (beyond if span and span.gaps else ends)[self.missing_votes_yes]

    def _distance(self, score: Value, position: int) -> Value:
        threshold, scale = self.thresholds[position], self.scales[position]
        reach, largest = 2 * MAX_MARGIN * scale, sys.float_info.max
        near = graph.clip(score, max(threshold - reach, -largest), min(threshold + reach, largest))
        least, most, of_gap = self._ends(position)
        return graph.fill(graph.clip((near - threshold) / scale, least, most), of_gap)


def _margin(formula: Formula, distances: Sequence[Value]) -> Value:
    if isinstance(formula, Vote):
        return distances[formula.position] if formula.yes else -distances[formula.position]
    parts = [_margin(part, distances) for part in formula.parts]
    if not parts:
        return -1.0 if formula.least else 1.0
    if formula.least == len(parts):
        return graph.minimum(*parts)
    highest: list[Value] = []  # the `least` highest so far, in falling order
    for part in parts:
        for place, kept in enumerate(highest):
            highest[place], part = graph.maximum(kept, part), graph.minimum(kept, part)
        highest = [*highest, part][: formula.least]
    return highest[-1]


def _in_words(formula: Formula, votes: Sequence[str], nested: bool = False) -> str:
    if not isinstance(formula, Gate):
        return votes[formula.position] if formula.yes else f"not ({votes[formula.position]})"
    parts = [_in_words(part, votes, nested=True) for part in formula.parts]
    if not parts:
        return "false" if formula.least else "true"
    if 1 < formula.least < len(parts):
        return f"at least {formula.least} of ({', '.join(parts)})"
    text = (" or " if formula.least == 1 else " and ").join(parts)
    return f"({text})" if nested else text


_MOST_SPELT_OUT = 4  # more weighted votes read better as a sum than as a formula


class _Voters(Form):
    """Each of `columns` votes yes from its threshold up."""

    columns: tuple[Index, ...]
    thresholds: Vector
    missing_votes_yes: bool = False

    def _worth(self, columns: Sequence[Value], weights: Sequence[float]) -> Value:
        """The total weight of the yes votes."""
        parts = []
        for at, threshold, weight in zip(self.columns, self.thresholds, weights, strict=True):
            vote = graph.any_of(
                [columns[at] >= threshold, self.missing_votes_yes and graph.missing(columns[at])]
            )
            parts.append(graph.where(vote, weight, 0.0))
        return graph.total(parts)

    def _as_rule(self, columns: Sequence[Term], answers: Sequence[bool]) -> Term:
        table = "".join("01"[answer] for answer in answers)
        return BooleanRule(columns=self.columns, thresholds=self.thresholds, table=table).describe(columns)[0]


class WeightedVotes(_Voters):
    """`bias` plus the weights of the detectors that vote yes."""

    kind = "weighted-votes"
    weights: Vector
    bias: Number

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [self._worth(columns, self.weights) + self.bias]

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        each = zip(self.columns, self.thresholds, strict=True)
        votes = [Term(f"[{comparison(columns[at], threshold)}]") for at, threshold in each]
        return Linear(weights=self.weights, bias=self.bias).describe(votes)

    def describe_cut(self, columns: Sequence[Term], threshold: float) -> Term | None:
        if len(self.columns) > _MOST_SPELT_OUT:
            return None
        patterns = product(*((0.0, weight) for weight in self.weights))
        return self._as_rule(columns, [bool(graph.total(each) + self.bias >= threshold) for each in patterns])


class PatternScores(_Voters):
    """A score for each pattern of votes, read as a binary number whose highest bit is the first column."""

    kind = "pattern-scores"
    columns: Annotated[tuple[Index, ...], Field(max_length=MAX_DETECTORS)]
    scores: Vector

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.scores) != 1 << len(self.columns):
            raise ValueError("there must be one score for each pattern of votes")
        return self

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        bits = [2.0**bit for bit in reversed(range(len(self.columns)))]
        return [graph.take(self._worth(columns, bits), self.scores)]

    def describe_cut(self, columns: Sequence[Term], threshold: float) -> Term | None:
        return self._as_rule(columns, [score >= threshold for score in self.scores])
