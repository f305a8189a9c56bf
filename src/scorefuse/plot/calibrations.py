"""Whether scores can be taken at their word, as natural-log likelihood ratios."""

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from scipy.special import logit

from scorefuse.metrics.binomial import clopper_pearson
from scorefuse.metrics.curve import Curve
from scorefuse.plot.style import BLUE, GREY, INK, axes, in_percent, legend, legend_above
from scorefuse.plot.systems import Reading, one_evaluation

_CELLS = 1000  # of stated probability; a bin's mean is taken over these and not over every trial
_FEW_TRIALS = 300  # in the smaller class, under which there are five bins and not ten


def calibration(y: Any, llr: Any = None, *, ax: Axes | None = None, **reading: Unpack[Reading]) -> Axes:
    """Draw the observed share of positives against the stated probability, were both classes equally common.

    It takes labels and log-likelihood ratios, such as `model.llr(X)`, or their `Evaluation`. The bars are
    95% intervals for independent trials.
    """
    curve, ax = one_evaluation(y, llr, **reading)[1].curve, axes(ax)
    stated, observed, low, high = np.array(_reliability(curve)).T
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--", label="perfect")
    ax.vlines(stated, low, high, color=BLUE, linewidth=1.2, alpha=0.6)
    ax.plot(stated, observed, "o", color=BLUE, label="observed, with 95% interval")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set(xlabel="Stated probability of a positive", ylabel="Observed share of positives")
    in_percent(ax.xaxis, ax.yaxis)
    legend_above(ax)
    return ax


def _reliability(curve: Curve) -> list[tuple[float, ...]]:
    """For each bin that holds trials: the mean stated probability, the observed one, and its interval."""
    totals = curve.positives.total, curve.negatives.total
    bins, edges = 10 if min(totals) >= _FEW_TRIALS else 5, logit(np.arange(1, _CELLS) / _CELLS)
    cells = [
        np.diff(np.r_[0, t.below(edges), t.total]).reshape(bins, -1)
        for t in (curve.positives, curve.negatives)
    ]
    middles = ((np.arange(_CELLS) + 0.5) / _CELLS).reshape(bins, -1)

    def balanced(share: float) -> float:
        return share * totals[1] / (share * totals[1] + (1 - share) * totals[0])

    rows = []
    for positives, negatives, middle in zip(*cells, middles, strict=True):
        if size := positives.sum() + negatives.sum():
            stated = np.average(middle, weights=positives / totals[0] + negatives / totals[1])
            shares = (positives.sum() / size, *clopper_pearson(positives.sum(), size))
            rows.append((float(stated), *map(balanced, shares)))
    return rows


def ape(y: Any, llr: Any = None, *, ax: Axes | None = None, **reading: Unpack[Reading]) -> Axes:
    """Draw the applied probability of error over the priors. It takes what `calibration` does."""
    errors, ax = one_evaluation(y, llr, **reading)[1].ape(), axes(ax)
    odds = errors.log_odds
    ax.plot(odds, errors.actual, color=INK, linewidth=1.8, label="scores as stated")
    ax.plot(
        odds, errors.minimum, color=BLUE, linewidth=1.6, linestyle=(0, (4, 1.5)), label="best calibration"
    )
    ax.plot(odds, errors.default, color=GREY, linewidth=1, linestyle=":", label="prior alone")
    ax.fill_between(odds, errors.minimum, errors.actual, color=BLUE, alpha=0.12, linewidth=0)
    ax.set(xlim=(odds[0], odds[-1]), ylim=(0, 1.35 * max(errors.actual.max(), 0.001)))
    ax.set(xlabel="Prior log-odds of a positive", ylabel="Probability of error")
    in_percent(ax.yaxis)
    legend(ax, "upper right")
    return ax
