"""Each detector's threshold and the Boolean rule, found together (Veeramachaneni et al., 2007)."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.model.forms.rule import MAX_DETECTORS
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Rule(Method):
    """A threshold for each detector and an and/or rule on their votes, found together."""

    search: Literal["descent", "exact", "swarm", "pbpo"] = "descent"
    regularize: bool | None = None
    monotone: bool = True
    restarts: int = 32
    time_limit: float | None = None
    formula: str | None = None

    def fit(self, trials: Trials, task: Task) -> Fit:
        from scorefuse.methods.decision.search.choose import useful_detectors
        from scorefuse.methods.decision.search.descent import descend
        from scorefuse.methods.decision.search.fits import to_fit
        from scorefuse.methods.decision.search.limits import within_limits
        from scorefuse.methods.decision.search.problem import Problem
        from scorefuse.methods.decision.search.restarts import Effort
        from scorefuse.methods.decision.search.shorten import shorten

        effort = Effort(self.restarts, time.monotonic() + (self.time_limit or math.inf))
        problem = Problem.of(trials, task)
        columns = useful_detectors(problem, self.monotone, MAX_DETECTORS, effort)
        narrow = problem.select(columns)
        rule = (within_limits if problem.limited else descend)(narrow, self.monotone, effort)
        rule = rule._replace(columns=tuple(columns[at] for at in rule.columns))
        return to_fit(problem, shorten(problem, rule))
