"""Fuse several detectors' scores into one decision that meets a cost or an error limit."""

from typing import TYPE_CHECKING

from scorefuse.base.errors import InputError, RequirementError
from scorefuse.base.lazy import lazy_attributes

if TYPE_CHECKING:
    from scorefuse import methods, plot
    from scorefuse.estimators.classifier import FusionClassifier
    from scorefuse.estimators.ensemble import EnsembleFusionClassifier
    from scorefuse.exporters import export
    from scorefuse.metrics.evaluation import evaluate
    from scorefuse.model.file import load
    from scorefuse.model.model import Model
    from scorefuse.operating.plan import plan
    from scorefuse.selection.compare import compare
    from scorefuse.selection.frontier import frontier
    from scorefuse.trials.reading import read

__all__ = [
    "EnsembleFusionClassifier",
    "FusionClassifier",
    "InputError",
    "Model",
    "RequirementError",
    "compare",
    "evaluate",
    "export",
    "frontier",
    "load",
    "methods",
    "plan",
    "plot",
    "read",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "EnsembleFusionClassifier": "estimators.ensemble:EnsembleFusionClassifier",
        "FusionClassifier": "estimators.classifier:FusionClassifier",
        "Model": "model.model:Model",
        "compare": "selection.compare:compare",
        "evaluate": "metrics.evaluation:evaluate",
        "export": "exporters:export",
        "frontier": "selection.frontier:frontier",
        "load": "model.file:load",
        "methods": "methods",
        "plan": "operating.plan:plan",
        "plot": "plot",
        "read": "trials.reading:read",
    },
)


def __dir__() -> list[str]:
    return __all__
