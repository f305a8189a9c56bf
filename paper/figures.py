"""The paper's ROC figures."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

import scorefuse as sf
from paper.tables import SIZES
from paper.validation import METHODS, SUM, SWARM, at_cost, decisions, rates, splits, validate

COSTS = (0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1.0, 1.4, 1.7, 1.9)
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"


def and_or(trials, path):
    """Figure 2: AND against OR at one shared threshold, as equations 4-7 predict and for two networks."""
    first, second = trials.scores[:, :2].T
    counted = _roc(trials, np.minimum(first, second)), _roc(trials, np.maximum(first, second))
    # Independent Gaussian detectors with the first network's equal error rate.
    levels, gap = np.linspace(8, -5, 1000), 2 * norm.isf(sf.evaluate(trials.labels, first).eer)
    yes = norm.sf([levels, levels - gap])
    predicted = 100 * yes**2, 100 * (1 - (1 - yes) ** 2)

    figure = Figure(figsize=(8, 5.2), layout="constrained")
    columns, fpr = figure.subplots(2, 2, sharex=True, sharey="row").T, np.linspace(0.5, 60, 596)
    titles = "Two independent Gaussian detectors", "Two networks"
    for (top, bottom), (both, either), title in zip(columns, (predicted, counted), titles, strict=True):
        top.plot(*both, color=BLUE, linewidth=1.2, label="AND")
        top.plot(*either, color=ORANGE, linewidth=1.2, linestyle="--", label="OR")
        top.set(title=title, xlim=(0, 60), ylim=(50, 100))
        top.legend(loc="lower right")
        bottom.axhline(0, color=GREY, linewidth=0.8)
        bottom.plot(fpr, np.interp(fpr, *both) - np.interp(fpr, *either), color="black", linewidth=1)
        bottom.set(xlabel="FPR (%)")
    columns[0, 0].set(ylabel="TPR (%)")
    columns[0, 1].set(ylabel="TPR of AND minus OR")
    figure.suptitle("AND and OR at a shared threshold (synthetic data)")
    figure.savefig(path, dpi=100)


def against_the_sum(trials, whole_path, zoom_path):
    """Figures 3 to 7: the swarm's rule for each cost against the averaged sum, in full and at high TPR."""
    masks, swarm = splits(trials, 5), METHODS[SWARM]
    figures = [Figure(figsize=(8, 6), layout="constrained") for _ in range(2)]
    grids = [figure.subplots(2, 2, sharex=True, sharey=True).flat for figure in figures]
    for size, *panels in zip(SIZES, *grids, strict=True):
        some = trials.select(range(size))
        same = [rates(some, decisions(swarm, some, some, **at_cost(cost))) for cost in COSTS]
        held_out = [rates(some, validate(swarm, some, masks, **at_cost(cost)).unseen) for cost in COSTS]
        for axes in panels:
            axes.plot(*_roc(some, some.scores.mean(axis=1)), color=GREY, label=SUM)
            axes.plot(
                *np.transpose(same), "o", color=BLUE, markersize=4, label="Swarm, on the data it fitted"
            )
            axes.plot(*np.transpose(held_out), "x", color=ORANGE, label="Swarm, cross-validated")
            axes.set_title(f"{size} networks")
    views = (((0, 100), (20, 101)), ((15, 80), (93, 100.2)))
    for figure, path, (xlim, ylim) in zip(figures, (whole_path, zoom_path), views, strict=True):
        figure.axes[0].set(xlim=xlim, ylim=ylim)
        figure.axes[-1].legend(loc="lower right", fontsize="small")
        figure.supxlabel("FPR (%)", fontsize="medium")
        figure.supylabel("TPR (%)", fontsize="medium")
        figure.suptitle("Decision-level fusion against the averaged sum (synthetic data)")
        figure.savefig(path, dpi=100)


def _roc(trials, scores):
    points = sf.evaluate(trials.labels, scores).roc
    return 100 * points.fpr[::-1], 100 * points.tpr[::-1]
