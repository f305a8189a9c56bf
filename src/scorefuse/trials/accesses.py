"""Counts an access once, however many samples it has."""

from dataclasses import replace

import numpy as np

from scorefuse.base.errors import InputError
from scorefuse.trials.table import Trials


def counted(trials: Trials) -> Trials:
    """The trials to fit on: without rows that count for nothing, unless they are an access's samples."""
    return weighted_rows(trials) if trials.roles.access is None else weighed(trials)


def weighed(trials: Trials) -> Trials:
    """The same rows, with each access's weight on its first row alone."""
    if trials.roles.access is None:
        return trials
    access = trials.ids(trials.roles.access)
    if access.codes.min(initial=0) < 0:
        raise InputError(f"row {access.codes.argmin() + 1}, column {trials.roles.access!r}: the id is empty")
    _, first, members = np.unique(access.codes, return_index=True, return_inverse=True)
    mixed = np.flatnonzero(trials.labels != trials.labels[first][members])
    if len(mixed):
        raise InputError(
            f"row {mixed[0] + 1}: access {access.levels[access.codes[mixed[0]]]!r} has both positive and "
            "negative samples, but one access gets one decision"
        )
    weights = np.zeros(len(trials))
    weights[first] = trials.counts[first]
    return replace(trials, weights=weights)


def weighted_rows(trials: Trials) -> Trials:
    """The rows whose weight is above 0."""
    return trials if trials.weights is None or trials.weights.all() else trials.take(trials.weights > 0)
