"""Scores in units in which the sums of the adaptive methods are safe."""

from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.columns import bounded
from scorefuse.methods.score.solvers.weighting import Units, balanced
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip, Scale
from scorefuse.trials.table import Trials


class Standard(NamedTuple):
    """Bounds, then each detector's mean and deviation with the classes weighted equally."""

    bounds: Clip
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, trials: Trials) -> "Standard":
        bounds = fit_bounds(trials)
        sample = bounded(trials, bounds)
        centres, spreads = Units.of(sample.scores, balanced(sample))
        return cls(bounds, centres, np.where(np.isinf(spreads), np.maximum(np.abs(centres), 1.0), spreads))

    @property
    def forms(self) -> Chain:
        return self.bounds, Scale(centre=self.centres.tolist(), factor=(1 / self.spreads).tolist())
