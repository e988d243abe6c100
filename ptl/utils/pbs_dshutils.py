"""Commands and files on the cluster's hosts."""

from ptl.lib.core.errors import PbsConfigError, PtlUtilError, TimeOut
from ptl.lib.core.users import PBS_ALL_USERS, PbsGroup, PbsUser
from ptl.lib.shell.dshutils import DshUtils, get_method_name

__all__ = [
    "PBS_ALL_USERS",
    "DshUtils",
    "PbsConfigError",
    "PbsGroup",
    "PbsUser",
    "PtlUtilError",
    "TimeOut",
    "get_method_name",
]
