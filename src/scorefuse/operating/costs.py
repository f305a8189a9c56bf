"""The costs that a threshold is chosen for. They live with the metrics, which price decisions too."""

from scorefuse.metrics.costs import Costs, KindCost

__all__ = ["Costs", "KindCost"]
