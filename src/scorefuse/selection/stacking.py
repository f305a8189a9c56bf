"""Stacks methods: a weighted sum of their likelihood ratios, weighed on trials that they did not see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.threads import thread_map
from scorefuse.methods.method import Method, Task
from scorefuse.methods.normalize.bounds import supported
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Clip
from scorefuse.model.forms.linear import Linear
from scorefuse.selection.deciding import fit_ratio
from scorefuse.trials.table import Trials

_REACH = 1.5  # times the ratio that the trials can support, so one sure member cannot outvote the others
_TOWARD_EQUAL = 5.0  # precision of the prior that the members share alike
_TOWARD_ONE = 1.0  # precision of the prior that the weights add up to 1
_BIAS_KEPT = 0.5  # the members are calibrated already, so much of a fitted bias is noise
_LEAST_SHARE = 0.06  # a member with less is not worth its size


def member_forms(method: Method, trials: Trials, task: Task) -> Chain:
    """Fit a method, and return the forms that give its log-likelihood ratio."""
    fit, support = method.fit(trials, task), supported(trials)
    reach = Clip(low=(_REACH * support.low[0],), high=(_REACH * support.high[0],))
    if fit.calibrated:
        return (*fit.forms, reach)
    scores = transform(fit.forms, trials, task.threads)[:, 0]
    return (*fit.forms, *fit_ratio(trials.with_scores(scores)), reach)


def held_out_ratios(method: Method, parts: Sequence[tuple[Trials, Trials]], task: Task) -> Floats:
    """The ratios of each test part in turn, from a fit on its training part."""
    alone = replace(task, threads=1)

    def ratios(part: tuple[Trials, Trials]) -> Floats:
        return transform(member_forms(method, part[0], alone), part[1])[:, 0]

    return np.concatenate(thread_map(ratios, parts, task.threads))


def weigh(ratios: Floats, tested: Trials) -> Linear:
    """Weights that are 0 or more and shrunk toward equal, with none left on members that hardly count."""
    weights = np.array(_shrunken(ratios, tested).weights)
    kept = weights >= min(_LEAST_SHARE * weights.sum(), weights.max())
    line = _shrunken(ratios[:, kept], tested)
    weights[~kept], weights[kept] = 0, line.weights
    return Linear(weights=weights.tolist(), bias=_BIAS_KEPT * line.bias)


def _shrunken(ratios: Floats, tested: Trials) -> Linear:
    size = ratios.shape[1]
    precision = _TOWARD_EQUAL * (np.eye(size) - 1 / size) + _TOWARD_ONE
    equal = np.full(size, 1 / size)
    return fit_logistic(ratios, tested, ridge=precision, toward=equal, nonnegative=True, standardize=False)


def stacked(members: Sequence[Method], line: Linear, trials: Trials, task: Task) -> Chain:
    """Refit the members that have a weight on all the trials, and join their forms."""
    used = [(member, weight) for member, weight in zip(members, line.weights, strict=True) if weight]
    shared = replace(task, threads=max(1, task.threads // max(len(used), 1)))
    chains = thread_map(lambda each: member_forms(each[0], trials, shared), used, task.threads)
    return Branches(chains=tuple(chains)), Linear(weights=tuple(weight for _, weight in used), bias=line.bias)
