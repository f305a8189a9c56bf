"""Labelled trials as the training pipeline sees them, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.trials.duplicates import merge_duplicates
from scorefuse.trials.splits import holdout
from scorefuse.trials.table import Trials, fitting_rows, without_zero_weights

Scorer: TypeAlias = Callable[[Trials], Floats]

_SMALL = 2000  # trials up to which sorting them costs next to nothing


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table in memory. `Stream` does the same for one that is read in parts, from files or Dask."""

    trials: Trials  # all of them; of a stream, a sample that is weighted to stand for all

    @property
    def streamed(self) -> bool:
        """Whether `count` sees trials that `trials` does not hold."""
        return False

    @property
    def independent(self) -> bool:
        """Whether totals count independent trials, so that they say all that a test needs to know."""
        return self.trials.groups is None and self.trials.weights is None

    @property
    def rows(self) -> int:
        """The size of the whole table."""
        return len(self.trials)

    @property
    def own_weights(self) -> Floats:
        """What each of `trials` weighs in the table, apart from the rows that it stands for."""
        return self.trials.row_weights

    @cached_property
    def for_fitting(self) -> Trials:
        """`trials` with row numbers, and with weights whose sum a fit can take for its evidence."""
        return replace(self.trials.scaled_to_effective_size(), rows=np.arange(len(self.trials)))

    def distinct(self) -> "Dataset":
        """The same table with each row's copies merged into it, so that no split can part them."""
        trials = merge_duplicates(
            without_zero_weights(self.trials) if self.trials.roles.access is None else self.trials
        )
        return self if trials is self.trials else Dataset(trials)

    def sample(self, pilot: Callable[[Trials], Scorer], seed: int) -> "Dataset":
        """The same table, with the `trials` to fit on. `pilot` fits a score that tells which are hard."""
        return Dataset(_canonical(self.trials))

    def split(self, share: float, seed: int) -> "tuple[Dataset, Dataset] | None":
        """A part to fit on, and `share` of the table to test on. None if either would lack a class."""
        fold = holdout(_canonical(self.trials), share, seed)
        return (Dataset(fold.train), Dataset(fold.test)) if fold else None

    def count(self, tally: Callable[[Trials], Floats], detectors: tuple[str, ...]) -> Floats:
        """The sum of `tally` over the table's parts, which may hold only these `detectors`."""
        return tally(self.trials)


def _canonical(trials: Trials) -> Trials:
    """Spell out a small table's repeats and sort it, so that its splits depend on its content alone."""
    trials = fitting_rows(trials)
    if trials.roles.names or (len(trials) if trials.counts is None else trials.counts.sum()) > _SMALL:
        return trials
    if trials.counts is not None:
        repeated = trials.take(np.arange(len(trials)).repeat(trials.counts.astype(int)))
        assert repeated.counts is not None
        trials = replace(repeated, weights=repeated.row_weights / repeated.counts, counts=None)
    if trials.weights is not None and np.all(trials.weights == 1):
        trials = replace(trials, weights=None)
    order = np.argsort(last := trials.scores[:, -1])
    if not (last[order[1:]] > last[order[:-1]]).all():  # only ties and gaps need the other columns
        order = np.lexsort((trials.labels, *trials.scores.T))
    return trials if np.all(order[1:] > order[:-1]) else trials.take(order)
