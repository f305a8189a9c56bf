"""Normalisers that keep only the order of the scores."""

from statistics import NormalDist

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.columns import MOST_KNOTS, Levels, bounded, each_detector, through
from scorefuse.model.forms import Chain
from scorefuse.trials.table import Trials

_NORMAL = NormalDist()


def rank(trials: Trials) -> Chain:
    return (through(_ranks(each.scores, each.positives + each.negatives) for each in _levels(trials)),)


def negative_rank(trials: Trials) -> Chain:
    return (through(_ranks(each.scores, each.negatives) for each in _levels(trials)),)


def normal_scores(trials: Trials) -> Chain:
    return (through(map(_normal_scores, _levels(trials))),)


def _levels(trials: Trials) -> list[Levels]:
    return [Levels.of(alone) for alone in each_detector(bounded(trials, fit_bounds(trials)))]


def _normal_scores(levels: Levels) -> tuple[Floats, Floats]:
    """Each class weighs the same, so that a rare one is not squeezed into a tail."""
    classes = [weights for weights in levels[1:] if weights.any()]
    rarer = min((weights.sum() for weights in classes), default=0.0)
    weights = sum((weights * (rarer / weights.sum()) for weights in classes), np.zeros(len(levels.scores)))
    knots, ranks = _ranks(levels.scores, weights)
    return knots, np.array([_NORMAL.inv_cdf(share) for share in ranks.tolist()])


def _ranks(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Mid-ranks in (0, 1), at every score or at a few that lie closer together in the tails."""
    if not len(scores):
        return np.zeros(1), np.full(1, 0.5)
    running = np.cumsum(weights)
    ranks = np.clip((running - weights / 2 + 0.5) / (running[-1] + 1), 1e-15, 1 - 1e-15)
    if len(scores) <= MOST_KNOTS:
        return scores, ranks
    # Even steps in a power of the odds: denser in the tails than even ranks, and less so than even logits.
    stretched = ranks**0.2 - (1 - ranks) ** 0.2
    wanted = np.linspace(stretched[0], stretched[-1], MOST_KNOTS)
    after = np.clip(stretched.searchsorted(wanted), 1, len(scores) - 1)
    kept = np.unique(after - (wanted - stretched[after - 1] < stretched[after] - wanted))
    return scores[kept], ranks[kept]
