"""Commands and files on the cluster's hosts."""

from subprocess import PIPE

from ptl.lib.core.errors import PbsConfigError, PtlUtilError, TimeOut
from ptl.lib.core.users import PBS_ALL_USERS, PbsGroup, PbsUser
from ptl.lib.shell.commands import DFLT_COPY_CMD, DFLT_RSH_CMD, DFLT_RSYNC_CMD, DFLT_SUDO_CMD
from ptl.lib.shell.dshutils import DshUtils, get_method_name

__all__ = [
    "DFLT_COPY_CMD",
    "DFLT_RSH_CMD",
    "DFLT_RSYNC_CMD",
    "DFLT_SUDO_CMD",
    "PBS_ALL_USERS",
    "PIPE",
    "DshUtils",
    "PbsConfigError",
    "PbsGroup",
    "PbsUser",
    "PtlUtilError",
    "TimeOut",
    "get_method_name",
]
