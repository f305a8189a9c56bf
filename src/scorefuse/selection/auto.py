"""The default method: a stack of the methods that suit the table's size."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorefuse.base import progress
from scorefuse.base.arrays import Floats
from scorefuse.methods.decision.min_max import MinMax
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.score.best_single import BestSingle
from scorefuse.methods.score.boosting import Boosting
from scorefuse.methods.score.logistic import Logistic
from scorefuse.methods.score.mixtures import Gmm
from scorefuse.methods.score.mlp import Mlp
from scorefuse.methods.score.options import check_number
from scorefuse.methods.score.polynomial import Polynomial
from scorefuse.metrics.rates import count_rates
from scorefuse.selection.stacking import held_out_ratios, stacked, weigh
from scorefuse.trials.splits import folds, thinned
from scorefuse.trials.table import Trials

# Each member, with the least trials of the rarer class and the most detectors that it is tried on.
# The quick ones come first, for a time budget.
_ROSTER: dict[str, tuple[Method, int, int]] = {
    "logistic": (Logistic(), 0, 1000),
    "polynomial": (Polynomial(), 0, 50),
    "logistic on isotonic ratios": (Logistic(normalize="isotonic"), 0, 1000),
    "gmm": (Gmm(max_components=4), 0, 30),
    "min-max rule": (MinMax(restarts=8), 0, 100),
    "boosting": (Boosting(), 250, 1000),
    "mlp": (Mlp(), 250, 100),
    "gmm on normal scores": (Gmm(normalize="normal-scores", max_components=3), 250, 30),
}
_PER_CLASS = 10_000  # rows on which the weights are found
_MANY = 3000  # rows from which fewer folds are as good


@dataclass(frozen=True)
class Auto(Method):
    """Stacks calibrated methods and a rule, each weighed by how it does on held-out trials.

    Parameters
    ----------
    time_budget
        Seconds, roughly. The slower methods are left out once it would be spent.
    """

    time_budget: float | None = None

    def __post_init__(self) -> None:
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, 0.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        if len(trials.detectors) == 1:
            note = "auto only set a threshold, as there is one detector."
            return replace(BestSingle().fit(trials, task), notes=(note,))
        task = replace(task, requirement=None)  # one likelihood ratio serves every limit
        sample = thinned(trials, _PER_CLASS)
        parts = folds(sample, 5 if len(sample) < _MANY else 3, task.seed)
        if not parts.splits:
            fit = Logistic().fit(trials, task)
            note = "auto chose logistic, as there are too few trials or subjects to hold any out."
            return replace(fit, notes=(note, *fit.notes))

        pairs = [(fold.train, fold.test) for fold in parts.splits]
        members, ratios = _members(trials), {}
        # What was spent on the folds foretells the refit, which sees every row once.
        refit = len(trials) / sum(len(train) for train, _ in pairs)
        start = time.perf_counter()
        with progress.step("Trying methods", len(members)) as advance:
            for name, member in members.items():
                ratios[name] = held_out_ratios(member, pairs, task)
                advance(1)
                spent = (time.perf_counter() - start) * (1 + refit)
                if self.time_budget is not None and spent * (1 + 2 / len(ratios)) > self.time_budget:
                    break
        table = np.column_stack(list(ratios.values()))
        line = weigh(table, parts.tested)
        weights = dict(zip(ratios, line.weights, strict=True))
        costs = {name: _cost(column, parts.tested, task) for name, column in ratios.items()}
        single = _cost(held_out_ratios(BestSingle(), pairs, task), parts.tested, task)
        together = _cost(table @ line.weights + line.bias, parts.tested, task)
        notes = [*_choice(weights, costs), *_warning(together, single, task)]
        if len(ratios) < len(members):
            notes.append(f"The time budget left out: {', '.join(list(members)[len(ratios) :])}.")
        forms = stacked([members[name] for name in ratios], line, trials, task)
        return Fit(forms, calibrated=True, notes=tuple(notes), details={"weights": weights, "costs": costs})


def _members(trials: Trials) -> dict[str, Method]:
    rarer, width = min(trials.positives, trials.negatives), len(trials.detectors)
    return {
        name: method for name, (method, least, most) in _ROSTER.items() if rarer >= least and width <= most
    }


def _cost(ratios: Floats, tested: Trials, task: Task) -> float:
    return task.costs.of_rates(count_rates(tested, ratios >= task.costs.bayes_threshold))


def _choice(weights: Mapping[str, float], costs: Mapping[str, float]) -> list[str]:
    total = sum(weights.values())
    if not total:
        return ["auto found no method that tells the classes apart on held-out trials."]
    used = sorted((name for name in weights if weights[name]), key=lambda name: -weights[name])
    lines = ["auto stacked these methods, weighed by their likelihood on held-out trials:"]
    lines += [
        f"  {weights[name] / total:4.0%} {name} (held-out cost alone {costs[name]:.3g})" for name in used
    ]
    if idle := [name for name in weights if not weights[name]]:
        lines.append(f"These added too little: {', '.join(idle)}.")
    return lines


def _warning(together: float, single: float, task: Task) -> list[str]:
    if together >= task.costs.constant:
        return ["On held-out trials the stack does not beat always giving the same answer."]
    if together >= single:
        return ["On held-out trials the stack does not beat the best single detector: consider best-single."]
    return []
