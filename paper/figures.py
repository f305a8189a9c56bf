"""The paper's ROC figures."""

import numpy as np
from matplotlib.figure import Figure

import scorefuse as sf
from paper.tables import SIZES
from paper.validation import METHODS, SUM, SWARM, at_cost, decisions, rates, splits, validate

COSTS = (0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1.0, 1.4, 1.7, 1.9)
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"


def and_or(trials, path):
    """Figure 2: AND and OR of two networks at a shared threshold. Returns the rates where they cross."""
    first, second = trials.scores[:, :2].T
    curves = {"AND": _roc(trials, np.minimum(first, second)), "OR": _roc(trials, np.maximum(first, second))}
    fpr = np.linspace(0.5, 80, 796)
    both, either = (np.interp(fpr, *curve) for curve in curves.values())
    crossing = np.cumsum(both - either).argmax()  # AND leads most before here, and OR after

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(*_roc(trials, first), color=GREY, linewidth=0.8, label="one network")
    for (name, curve), colour in zip(curves.items(), (BLUE, ORANGE), strict=True):
        left.plot(*curve, color=colour, linewidth=1.2, label=name)
    left.set(xlim=(0, 80), ylim=(40, 100), xlabel="FPR (%)", ylabel="TPR (%)")
    left.legend(loc="lower right")
    right.axhline(0, color=GREY, linewidth=0.8)
    right.axvline(fpr[crossing], color=GREY, linewidth=0.8, linestyle=":")
    right.plot(fpr, both - either, color="black", linewidth=1)
    right.set(xlim=(0, 80), xlabel="FPR (%)", ylabel="TPR of AND minus OR (points)")
    figure.suptitle("AND and OR at a shared threshold (synthetic data)")
    figure.savefig(path, dpi=100)
    return fpr[crossing], both[crossing]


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
        figure.axes[0].legend(loc="lower right")
        figure.supxlabel("FPR (%)", fontsize="medium")
        figure.supylabel("TPR (%)", fontsize="medium")
        figure.suptitle("Decision-level fusion against the averaged sum (synthetic data)")
        figure.savefig(path, dpi=100)


def _roc(trials, scores):
    points = sf.evaluate(trials.labels, scores).roc
    return 100 * points.fpr[::-1], 100 * points.tpr[::-1]
