"""Runs the main jobs on more trials than fit in memory, in this process or on a Dask cluster.

`parts` cuts a table up, `workers` and `cluster` work through the parts, `survey` samples them, and `cells`
counts scores exactly. `applying`, `evaluating` and `fitting` are the jobs, and `calls` their Python face.
"""

from typing import TYPE_CHECKING

from scorefuse.base.lazy import lazy_attributes

if TYPE_CHECKING:
    from scorefuse.scale.calls import apply, compare, evaluate, fit

__all__ = ["apply", "compare", "evaluate", "fit"]
__getattr__ = lazy_attributes(__name__, {name: f"calls:{name}" for name in __all__})
