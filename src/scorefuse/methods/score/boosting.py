"""Gradient-boosted trees (Friedman, 2001)."""

from dataclasses import dataclass

import numpy as np

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.options import check_number
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.methods.score.solvers.weighting import effective_size, informative
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Select
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.maps import Function
from scorefuse.model.forms.trees import Trees
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_ROWS = 8000  # beyond these, one row in twenty is kept
_FEW = 4000
_LEAST_GAPS = 50  # for a tree to ask whether a score is missing


@dataclass(frozen=True)
class Boosting(Method):
    """Gradient-boosted trees whose score never falls when a detector's rises.

    The trees may split on each score, on a logistic fusion of them all, and on whether a score is missing.

    Parameters
    ----------
    trees
        The most to grow. Growth stops once no split gains more than chance would.
    depth
        The most splits from a tree's root to a leaf.
    learning_rate
        The share of its own step that each tree takes.
    monotone
        False lets the score fall as well.
    """

    trees: int = 150
    depth: int = 3
    learning_rate: float = 0.15
    monotone: bool = True

    def __post_init__(self) -> None:
        check_number("trees", self.trees, 1, 5000)
        check_number("depth", self.depth, 1, 6)
        check_number("learning_rate", self.learning_rate, 1e-6, 1.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        from scorefuse.methods.score.solvers.trees import Growth, boost

        width, forms = len(trials.detectors), self._features(trials)
        table = normalized(forms, trials, task.threads)
        if len(trials) > _ROWS:
            table = informative(table, table.scores[:, width], _ROWS + len(trials) // 20)
        # Steps fit a few trials badly, so those start from more of the logistic fusion.
        head_start = 0.5 / (1 + effective_size(trials) / _FEW)
        growth = Growth(
            int(self.trees),
            int(self.depth),
            float(self.learning_rate),
            (width + 1) * bool(self.monotone),
            task.seed,
        )
        trees = Trees(trees=tuple(boost(table, head_start * table.scores[:, width], growth)))
        both = Branches(chains=((trees,), (Select(columns=(width,)),)))
        return Fit((*forms, both, Linear(weights=(1.0, head_start))), calibrated=True)

    def _features(self, trials: Trials) -> Chain:
        """Forms that give the completed scores, their logistic fusion, and the marks of common gaps."""
        completion, sample = fit_completion("none", trials), thinned(trials, _ROWS)
        line = fit_logistic(
            normalized(completion, sample).scores, sample, ridge="auto", nonnegative=self.monotone
        )
        scores = (*completion, Branches(chains=((), (line,))))
        gappy = np.flatnonzero(sample.counts @ np.isnan(sample.scores) >= _LEAST_GAPS).tolist()
        if not gappy:
            return scores
        return (Branches(chains=(scores, (Select(columns=tuple(gappy)), Function(name="missing")))),)
