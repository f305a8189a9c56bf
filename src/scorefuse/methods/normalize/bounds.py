"""Finite bounds for each detector, so that infinite and wild scores cannot wreck a fit."""

import numpy as np

from scorefuse.model.forms.columns import Clip
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_SAMPLE = 5000
_LARGEST = 1e100
_REACH = 20.0  # in spans of the bulk of the scores


def fit_bounds(trials: Trials) -> Clip:
    """Bounds well outside the bulk of both classes, which leave ordinary scores as they are."""
    sample = thinned(trials, _SAMPLE)
    low, high = [], []
    for column in sample.scores.T:
        finite = np.abs(column) < _LARGEST
        classes = [column[finite & side] for side in (sample.labels, ~sample.labels)]
        ends = [
            end
            for part in classes
            if len(part)
            for end in np.sort(part)[[len(part) // 50, ~(len(part) // 50)]]
        ]
        if ends and min(ends) == max(ends):
            ends = [column[finite].min(), column[finite].max()]
        least, most = min(ends, default=0.0), max(ends, default=0.0)
        span = most - least or max(abs(most), 1.0)
        low.append(float(max(least - _REACH * span, column[finite].min(initial=least) - span)))
        high.append(float(min(most + _REACH * span, column[finite].max(initial=most) + span)))
    return Clip(low=tuple(low), high=tuple(high))
