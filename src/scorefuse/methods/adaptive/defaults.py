"""Makes any method use the side columns that it was given."""

from scorefuse.methods.adaptive.accesses import PerAccess, Pooling
from scorefuse.methods.adaptive.quality import QualityNorm
from scorefuse.methods.adaptive.users import UserNorm
from scorefuse.methods.adaptive.wrapping import roles_read
from scorefuse.methods.method import Method
from scorefuse.methods.registry import PLACES, name_of
from scorefuse.trials.table import SideRoles

_SAME_RULE: dict[str, Pooling] = {"mean": "mean", "median": "median", "min": "min", "max": "max"}
_BY_MEAN = ("sum", "product", "weighted-sum", "weighted-product", "best-single", "cascade")


def adapted(method: Method, roles: SideRoles) -> Method:
    """Wrap `method` for each side column that it does not read itself.

    Each wrapper leaves one column per detector, so any method can follow. Users and quality act on each
    sample, before the samples are pooled.
    """
    read = roles_read(method)
    if roles.access and "access" not in read:
        method = PerAccess(method, "llr" if read else _pooling(name_of(method)))
    if roles.user and "user" not in read:
        method = UserNorm(method)
    if roles.quality and "quality" not in read:
        method = QualityNorm(method)
    return method


def _pooling(name: str) -> Pooling:
    """Fixed rules stay fixed, and thresholds on single detectors stay in those detectors' units."""
    if name in _BY_MEAN or PLACES.get(name, "").startswith("methods.decision."):
        return "mean"
    return _SAME_RULE.get(name, "auto")
