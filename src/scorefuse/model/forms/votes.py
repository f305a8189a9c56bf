"""Graded scores of thresholded detectors: a weight for each vote, or a score for each pattern of votes."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Index, Number, Term, Vector
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.rule import MAX_DETECTORS, BooleanRule
from scorefuse.model.graph import Value
from scorefuse.model.wording import comparison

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
