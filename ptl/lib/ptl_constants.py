"""Upstream's import path for PTL's constants, and PBS's own."""

from ptl.lib import pbs_ifl_mock
from ptl.lib.core.constants import *
from ptl.lib.pbs_ifl_mock import *

__all__ = [
    "API_OK", "DECR", "DFLT", "EQ", "EXPECT_MAP", "GE", "GT", "HOOK", "HOST", "IFL_ALTER",
    "IFL_DELETE", "IFL_MSG", "IFL_RALTER", "IFL_SELECT", "IFL_SUBMIT", "IFL_TERMINATE", "INCR",
    "JOB", "LE", "LT", "MATCH", "MATCH_RE", "MGR_OBJ_VNODE", "NE", "NODE", "NOT", "PBS_CMD_MAP",
    "PBS_CMD_TO_OP", "PBS_HOOK", "PBS_OBJ_MAP", "PSYCOPG", "PTL_ALL", "PTL_AND", "PTL_API",
    "PTL_ATTROP_TO_STR", "PTL_CLI", "PTL_COUNTER", "PTL_FALSE", "PTL_FILTER", "PTL_FORMULA",
    "PTL_NOARG", "PTL_NONE", "PTL_OP_TO_STR", "PTL_OR", "PTL_STR_TO_OP", "PTL_TRUE", "QUEUE",
    "RESOURCES_AVAILABLE", "RESOURCES_TOTAL", "RESV", "RSC", "SCHED", "SERVER", "SET", "UNSET",
    "VNODE",
]  # fmt: skip
__all__ += pbs_ifl_mock.__all__
