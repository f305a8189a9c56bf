"""The score-level twin of a rule, which Veeramachaneni et al. (2007) left as future work."""

from dataclasses import dataclass

from scorefuse.methods.decision.rule import Rule
from scorefuse.methods.decision.search.fits import margin_form
from scorefuse.methods.method import Fit, Task
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class MinMax(Rule):
    """A rule with a continuous score: `and` takes the least distance to a threshold, and `or` the greatest.

    It has the options of `Rule`, and at a score of 0 it decides as that rule does.
    """

    def fit(self, trials: Trials, task: Task) -> Fit:
        found = self.solve(trials, task)
        margin = margin_form(found.problem, found.rule)
        return Fit((margin,), threshold=0.0, notes=found.notes, details=found.details)
