"""How much a model owes to the luck of its sample: which detectors refits choose, and where they cut them."""

from dataclasses import replace

import numpy as np
import polars as pl

from scorefuse.base import progress
from scorefuse.base.errors import InputError, RequirementError
from scorefuse.base.threads import thread_map
from scorefuse.io.dataset import Dataset
from scorefuse.metrics.curve import NEVER
from scorefuse.model.forms.base import Term, describe_chain
from scorefuse.model.forms.rule import RuleMargin
from scorefuse.model.model import Model
from scorefuse.training.cutoffs import Voters, sole_detector
from scorefuse.training.pipeline import Trained, TrainingData, train
from scorefuse.trials.splits import holdout

_REFITS = 40  # so that a share is known to about 8 points
_ENDS = (0.05, 0.95)
_SCHEMA = {"detector": pl.String} | dict.fromkeys(
    ("chosen", "cut_off", "cut_off_low", "cut_off_high"), pl.Float64
)


def stability_of(trained: Trained) -> pl.DataFrame:
    """A row for each detector: the share of refits that read it, its cut-off, and the middle 90% of theirs.

    Halves vary about as much as bootstrap samples do, and hold no copies to leak between a method's own folds
    (Meinshausen and Buehlmann, 2010).
    """
    config, trials = trained.config, replace(trained.data.fitting.trials, time=None)
    each = replace(config.with_task(threads=1), confidence=None)

    def refit(number: int) -> Model | None:
        half = holdout(trials, 0.5, config.task.seed + number)
        try:
            return train(TrainingData(Dataset(half.train)), each).model if half else None
        except RequirementError:
            return None
        finally:
            advance(1)

    with progress.step("Resampling", _REFITS) as advance:
        models = list(filter(None, thread_map(refit, range(_REFITS), config.task.threads)))
    if len(models) < _REFITS / 2:
        raise InputError("stability cannot be measured: most halves of the table are too small to fit on")
    own, theirs, rows = _cut_offs(trained.model), list(map(_cut_offs, models)), []
    for name in trials.detectors:
        cuts = [found[name] for found in theirs if name in found]
        ends = np.quantile(cuts, _ENDS, method="nearest").tolist() if cuts else [None, None]
        rows.append((name, np.mean([name in model.used_detectors for model in models]), own.get(name), *ends))
    return pl.DataFrame(rows, _SCHEMA, orient="row").sort("chosen", descending=True, maintain_order=True)


def _cut_offs(model: Model) -> dict[str, float]:
    """Those for accepting, in each detector's own units. Of several for one detector, the first."""
    terms = describe_chain(model.forms[:-1], [Term(name, name in model.lower) for name in model.detectors])
    cuts = []
    if name := sole_detector(model):
        cuts = [(Term(name, name in model.lower), model.threshold)]
    elif terms and isinstance(last := model.forms[-1], Voters | RuleMargin):
        last = last.rule_at(model.threshold) if isinstance(last, RuleMargin) else last
        cuts = [(terms[at], cut) for at, cut in zip(last.columns, last.thresholds, strict=True)]
    return {term.text: (-cut if term.negated else cut) + 0.0 for term, cut in cuts[::-1] if abs(cut) < NEVER}
