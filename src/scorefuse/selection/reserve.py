"""Keeps trials from fitting, to test a requirement on."""

import math

import numpy as np

from scorefuse.base.errors import RequirementError
from scorefuse.base.words import percent
from scorefuse.operating.plan import trials_needed
from scorefuse.operating.requirement import Limit, Requirement
from scorefuse.trials.splits import Fold, holdout
from scorefuse.trials.table import Trials

_LEAST, _USUAL, _MOST = 0.3, 0.5, 0.8  # shares of the trials
_AMPLE = 30  # times the bare minimum, at which a guarantee costs little


def reserve(trials: Trials, requirement: Requirement, confidence: float, seed: int) -> Fold:
    """Split by the counts alone, never the scores, so that the test stays exact."""
    each = 1 - (1 - confidence) / len(requirement.limits)
    bare = 0.0
    for limit in requirement.limits:
        if limit.most == 0:
            raise RequirementError(
                f"no number of trials can certify {limit}: allow some errors, or ask for a best "
                "estimate with confidence=None (--confidence none)"
            )
        needed, held = trials_needed(limit, each), _count(trials, limit)
        if needed > _MOST * held:
            raise RequirementError(_too_few(limit, needed, held, confidence, each))
        bare = max(bare, needed / held)
    share = max(min(max(_AMPLE * bare, _LEAST), _USUAL), min(math.ceil(20.5 * bare) / 20, _MOST))
    split = holdout(trials, share, seed)
    if split is None:
        raise RequirementError(
            f"cannot certify {requirement}: each class must occur in at least two subjects, "
            "so that some can be kept from fitting"
        )
    return split


def _count(trials: Trials, limit: Limit) -> float:
    if limit.rate == "fnr":
        return trials.positives
    if limit.kind is None or trials.kinds is None or limit.kind not in trials.kinds.levels:
        return trials.negatives  # the test itself refuses a kind that is not there
    return float(trials.counts[np.equal(trials.kinds.codes, trials.kinds.levels.index(limit.kind))].sum())


def _too_few(limit: Limit, needed: int, held: float, confidence: float, each: float) -> str:
    side = "positive" if limit.rate == "fnr" else limit.kind or "negative"
    best = Limit(limit.rate, 1 - (1 - each) ** (1 / max(math.floor(_MOST * held), 1)), limit.kind)
    return (
        f"cannot certify {limit} at {percent(confidence)} confidence: it takes at least {needed:,} "
        f"independent {side} trials kept from fitting, so {math.ceil(needed / _MOST):,} in all, and the "
        f"table has {held:,.0f}. The most that these could certify is {best}. "
        "For a best estimate with no guarantee, use confidence=None (--confidence none)."
    )
