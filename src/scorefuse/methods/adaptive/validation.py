"""Uses a side column only if that helps on trials which the fit has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.threads import thread_map
from scorefuse.base.words import percent
from scorefuse.methods.adaptive.wrapping import FOLDS, Columns, cross_fitted
from scorefuse.methods.method import Task
from scorefuse.methods.score.logistic import Logistic
from scorefuse.metrics.calibration import log_losses
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.trials.splits import folds, thinned
from scorefuse.trials.table import Trials

# Fits the same list of candidates on any trials. The first is the one to keep unless another is better.
Proposer: TypeAlias = Callable[[Trials], Sequence[Chain]]

_TESTED = 4000  # of each class in each fold
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Choice:
    index: int
    columns: Columns
    gain: float | None  # the share by which it lowers the loss; None if nothing could be compared

    def verdict(self, used: str, unused: str) -> str:
        """One of two clauses as a sentence, with the reason."""
        if self.index and self.gain is not None:
            return f"{used}: this lowered the cross-validated log loss by {percent(self.gain)}."
        if self.gain is None:
            return f"{unused}: there are too few trials to test for a gain."
        return f"{unused}: cross-validation showed no clear gain."


def choose(propose: Proposer, trials: Trials, task: Task, caution: float = 2.0) -> Choice:
    """Pick the candidate whose columns fuse best, if it beats the first by `caution` standard errors.

    Logistic fusion stands in for whichever method is to follow, as it is quick and its loss is smooth.
    """
    fitted, splits = propose(trials), folds(trials, FOLDS, task.seed).splits
    refits = thread_map(lambda fold: propose(fold.train), splits, task.threads)
    best, gain = 0, None
    if splits and len(fitted) > 1:
        tests = [thinned(fold.test, _TESTED) for fold in splits]
        tested = Trials(
            scores=np.concatenate([test.scores for test in tests]),
            detectors=trials.detectors,
            labels=np.concatenate([test.labels for test in tests]),
            weights=np.concatenate([test.counts for test in tests]),
        )
        # The samples of an access are one observation, and so is a row that stands for several.
        access = trials.roles.access
        units = (
            np.concatenate([test.ids(access).codes for test in tests]) if access else np.arange(len(tested))
        )

        def losses(chains: Sequence[Chain]) -> Floats:
            scores = np.concatenate([transform(*each) for each in zip(chains, tests, strict=True)])
            return _losses(tested.with_scores(scores), replace(task, threads=1))

        table = np.array(thread_map(losses, zip(*refits, strict=True), task.threads))
        best, gain = _clear_winner(table, tested, units, caution)
    held_out = [(fold, chains[best]) for fold, chains in zip(splits, refits, strict=True)]
    return Choice(best, cross_fitted(fitted[best], held_out, trials), gain)


def _losses(trials: Trials, task: Task) -> Floats:
    """Each trial's log loss, per count, with the classes weighted equally."""
    llr = transform(Logistic().fit(trials, task).forms, trials)[:, 0]
    return log_losses(llr, trials.labels) / np.where(trials.labels, trials.positives, trials.negatives)


def _clear_winner(losses: Floats, trials: Trials, units: Ints, caution: float) -> tuple[int, float]:
    totals = losses @ trials.counts
    best = int(totals.argmin())
    saved = losses[0] - losses[best]
    for side in (trials.labels, ~trials.labels):
        saved[side] -= np.average(saved[side], weights=trials.counts[side])
    error = np.linalg.norm(np.bincount(units, saved * trials.counts))
    gain = float(totals[0] - totals[best])
    return (best, gain / totals[0]) if gain > max(caution * error, _LEAST_GAIN * totals[0]) else (0, 0.0)
