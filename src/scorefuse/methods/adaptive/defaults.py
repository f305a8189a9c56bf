"""Makes any method use the side columns that it was given."""

from scorefuse.methods.adaptive.accesses import PerAccess
from scorefuse.methods.adaptive.quality import QualityNorm
from scorefuse.methods.adaptive.queries import QueryStack
from scorefuse.methods.adaptive.users import UserNorm
from scorefuse.methods.adaptive.wrapping import roles_read
from scorefuse.methods.auto import Auto
from scorefuse.methods.method import Method
from scorefuse.trials.table import SideRoles


def adapted(method: Method, roles: SideRoles) -> Method:
    """Wrap `method` for each side column that it does not read itself.

    Each wrapper leaves one column per detector, so any method can follow. Users and quality act on each
    sample, before the samples are pooled.
    """
    read = roles_read(method)
    if roles.access and "access" not in read:
        method = PerAccess(method, "llr" if read else method.pooling)
    if roles.query and isinstance(method, Auto):
        method = QueryStack(method, method.monotone)
    if roles.user and "user" not in read:
        method = UserNorm(method)
    if roles.quality and "quality" not in read:
        method = QualityNorm(method)
    return method
