"""Proves from a model's forms in which detectors its score never falls, whichever scores are missing.

Each column carries the detectors along which it may rise, and those along which it may fall. A form that is
not known here may do both along all that it reads, so the proof may miss a detector but lists no wrong one.
In a query, the score that gets better is one candidate's own, while its rivals' scores stay as they are.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scorefuse.model.forms.base import AcrossSamples, Chain, Form
from scorefuse.model.forms.cascade import Stages, StagesMargin
from scorefuse.model.forms.columns import Branches, Clip, EachColumn, Fill, Function, Piecewise, Scale, Select
from scorefuse.model.forms.combine import AgainstKinds, OrderStatistic, WeightedMean
from scorefuse.model.forms.densities import Gaussian, Impute
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.queries import Comparison, WithinQuery
from scorefuse.model.forms.rule import BooleanRule, PatternScores, RuleMargin, WeightedVotes
from scorefuse.model.forms.side_columns import (
    IfScored,
    LogAmount,
    Pool,
    QualityMean,
    QualityScale,
    SegmentScale,
    UserScale,
)
from scorefuse.model.forms.trees import Tree, Trees
from scorefuse.model.formula import Formula, Vote
from scorefuse.model.graph import Node, columns_read


class _Trend(NamedTuple):
    """The detectors along which a column may rise and may fall, one bit each; and so for a rival's row."""

    rises: int = 0
    falls: int = 0
    rival_rises: int = 0
    rival_falls: int = 0

    def times(self, slopes: ArrayLike) -> "_Trend":
        """After a function with these slopes."""
        slopes = np.asarray(slopes)
        return _joined([self] * bool((slopes > 0).any()) + [self.negated] * bool((slopes < 0).any()))

    @property
    def negated(self) -> "_Trend":
        return _Trend(self.falls, self.rises, self.rival_falls, self.rival_rises)

    @property
    def either_way(self) -> "_Trend":
        return _joined([self, self.negated])


def _joined(trends: Iterable[_Trend]) -> _Trend:
    """Of a column that never falls when one of these rises."""
    return _Trend(*(reduce(or_, bits) for bits in zip(*trends, strict=True)))


def monotone_columns(forms: Chain, width: int, threshold: float) -> list[int]:
    """The oriented columns in which a higher score never takes the chain's output below `threshold`."""
    if forms and isinstance(last := forms[-1], Stages) and last.threshold == threshold:
        forms = (*forms[:-1], StagesMargin(stages=last.stages))  # which decides alike, and has no jumps
    [score] = _through(forms, [_Trend(1 << at) for at in range(width)])
    return [at for at in range(width) if not score.falls >> at & 1]


def _through(forms: Chain, columns: Sequence[_Trend]) -> list[_Trend]:
    match forms:
        case (Impute(density=Gaussian(factors=(_,)) as density), Linear(weights=weights), *rest):
            return _through(tuple(rest), [_imputed_sum(density, weights, columns)])
        case (form, *rest):
            return _through(tuple(rest), _mapped(form, columns) or _fused(form, columns))
    return list(columns)


def _mapped(form: Form, columns: Sequence[_Trend]) -> list[_Trend]:
    """The outputs of a form that maps or rearranges columns, and none for any other."""
    match form:
        case Clip() | Fill() | LogAmount() | Function(name="sigmoid" | "log" | "logit"):
            return list(columns)
        case Impute(density=Gaussian(factors=(), covariance=())):  # gaps are filled by constants
            return list(columns)
        case Function(name="missing"):
            return [_Trend()] * len(columns)
        case Scale(factor=slopes) | UserScale(gains=slopes):
            return list(map(_Trend.times, columns, slopes))
        case QualityScale(gains=(*_, Clip(low=least))) if min(least) >= 0:
            return list(columns)
        case SegmentScale():
            return [x.times(form.gains) for x in columns]
        case Piecewise():
            return list(map(_Trend.times, columns, map(np.diff, form.values)))
        case Select():
            return [columns[at] for at in form.columns]
        case Branches():
            return [output for chain in form.chains for output in _through(chain, columns)]
        case EachColumn():
            return [_through(chain, [x])[0] for chain, x in zip(form.chains, columns, strict=True)]
        case Impute() if len(columns) == 1:  # it fills in a constant
            return list(columns)
        case Impute(density=Gaussian(factors=(loadings,))):
            factor = _joined(map(_Trend.times, columns, loadings))
            return [_joined([x, factor.times(each)]) for x, each in zip(columns, loadings, strict=True)]
        case WithinQuery():
            return [_compared(name, x) for name in form.comparisons for x in columns]
        case Pool():
            slopes_of = {"deviation": (-1, 1), "count": (0,)}
            return [x.times(slopes_of.get(name, (1,))) for name in form.statistics for x in columns]
    return []


def _fused(form: Form, columns: Sequence[_Trend]) -> list[_Trend]:
    match form:
        case Linear() | WeightedMean():
            parts = list(map(_Trend.times, columns, form.weights))
        case OrderStatistic() | AgainstKinds() | QualityMean():
            parts = list(columns)
        case Trees():
            steps = {step for tree in form.trees for step in _tree_steps(tree)}
            parts = [columns[at].times(sign) for at, sign in steps]
        case BooleanRule() | RuleMargin():
            parts = list(_votes(form.formula, [columns[at] for at in form.columns]))
        case WeightedVotes():
            parts = [columns[at].times(weight) for at, weight in zip(form.columns, form.weights, strict=True)]
        case PatternScores():
            cube = np.reshape(form.scores, (2,) * len(form.columns))
            parts = [columns[at].times(np.diff(cube, axis=axis)) for axis, at in enumerate(form.columns)]
        case IfScored():
            parts = _through(form.forms, columns)
        case StagesMargin():
            run = [columns[at] for at in form.order]
            parts = [_through(stage.forms, run[: at + 1])[0] for at, stage in enumerate(form.stages)]
        case _:
            assert not isinstance(form, AcrossSamples)
            outputs = form.apply([Node("score", data=at, gaps=True) for at in range(len(columns))])
            return [_joined(columns[at] for at in columns_read(each)).either_way for each in outputs]
    return [_joined(parts)]


def _compared(name: Comparison, x: _Trend) -> _Trend:
    """Every comparison rises with a candidate's own value, and all but two fall with those of the others."""
    if name == "score":
        return x
    others = _Trend(x.rival_rises, x.rival_falls, x.rises | x.rival_rises, x.falls | x.rival_falls)
    return _joined([x, others.either_way if name == "z-score" else others.negated])  # through the deviation


def _imputed_sum(density: Gaussian, weights: Sequence[float], columns: Sequence[_Trend]) -> _Trend:
    """A column's own weight may outweigh all that it can lose through the estimates of missing ones."""
    loadings = np.array(density.factors[0])
    pulls, effects = loadings / density.noise, loadings * weights
    most = pulls / (1 + pulls * loadings)  # its slope in the factor, which is steepest when it is alone
    extremes = np.array([each.sum() - each for each in (np.minimum(effects, 0), np.maximum(effects, 0))])
    return _joined(map(_Trend.times, columns, (weights + most * extremes).T))


def _tree_steps(tree: Tree) -> Iterator[tuple[int, int]]:
    """Each split's column, with 1 if crossing it may raise the output, and with -1 if it may lower it."""
    spans: list[tuple[float, float]] = []
    for column, value in zip(reversed(tree.columns), reversed(tree.values), strict=True):
        if column is None:
            spans.append((value, value))
            continue
        below, above = spans.pop(), spans.pop()
        yield from [(column, 1)] * (above[1] > below[0]) + [(column, -1)] * (above[0] < below[1])
        spans.append((min(below[0], above[0]), max(below[1], above[1])))


def _votes(formula: Formula, voters: Sequence[_Trend]) -> Iterator[_Trend]:
    if isinstance(formula, Vote):
        yield voters[formula.position].times(1 if formula.yes else -1)
    else:
        for part in formula.parts:
            yield from _votes(part, voters)
