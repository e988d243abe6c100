"""PTL's own constants: object kinds, operators and modes."""

from ptl.lib.core import ifl

SERVER = ifl.MGR_OBJ_SERVER
QUEUE = ifl.MGR_OBJ_QUEUE
JOB = ifl.MGR_OBJ_JOB
NODE = VNODE = MGR_OBJ_VNODE = ifl.MGR_OBJ_NODE
RESV = ifl.MGR_OBJ_RESV
RSC = ifl.MGR_OBJ_RSC
SCHED = ifl.MGR_OBJ_SCHED
HOST = ifl.MGR_OBJ_HOST
HOOK = ifl.MGR_OBJ_HOOK
PBS_HOOK = ifl.MGR_OBJ_PBS_HOOK

SET, UNSET, INCR, DECR, EQ, NE, GE, GT, LE, LT, MATCH, MATCH_RE, NOT, DFLT = range(14)
PTL_OR, PTL_AND = range(2)
PTL_COUNTER, PTL_FILTER = range(2)
RESOURCES_AVAILABLE, RESOURCES_TOTAL = range(2)
IFL_SUBMIT, IFL_SELECT, IFL_TERMINATE, IFL_ALTER, IFL_MSG, IFL_DELETE, IFL_RALTER = range(7)

PTL_API = "api"
PTL_CLI = "cli"
# Upstream's switches for its SWIG and PostgreSQL bindings, neither of which is used here.
API_OK = False
PSYCOPG = False

# Each operator, as written in a counting key and as spelt out in a message.
_OPERATORS = (
    (LT, "<", "Less Than"),
    (LE, "<=", "Less Equal Than"),
    (EQ, "=", "Equal"),
    (GE, ">=", "Greater Equal Than"),
    (GT, ">", "Greater Than"),
    (NE, "!=", "Not Equal"),
    (SET, " set ", "Set"),
    (UNSET, " unset ", "Unset"),
    (MATCH, " match ", "Matches"),
    (MATCH_RE, "~", "Matches regexp"),
    (NOT, "!", "Not"),
)
PTL_STR_TO_OP = {sign: op for op, sign, _ in _OPERATORS}
PTL_OP_TO_STR = {op: sign for op, sign, _ in _OPERATORS} | {NOT: "is not"}
EXPECT_MAP = {op: words for op, _, words in _OPERATORS}
PTL_ATTROP_TO_STR = {PTL_AND: "&&", PTL_OR: "||"}

PBS_CMD_MAP = {
    getattr(ifl, f"MGR_CMD_{verb.upper()}"): verb
    for verb in ("create", "set", "delete", "unset", "import", "export", "list")
}
PBS_CMD_TO_OP = dict.fromkeys((ifl.MGR_CMD_CREATE, ifl.MGR_CMD_SET), SET) | dict.fromkeys(
    (ifl.MGR_CMD_DELETE, ifl.MGR_CMD_UNSET), UNSET
)
PBS_OBJ_MAP = {
    ifl.MGR_OBJ_NONE: "none",
    SERVER: "server",
    QUEUE: "queue",
    JOB: "job",
    NODE: "node",
    RESV: "reservation",
    RSC: "resource",
    SCHED: "sched",
    HOST: "host",
    HOOK: "hook",
    PBS_HOOK: "pbshook",
}

PTL_TRUE = ("1", "true", "t", "yes", "y", "enable", "enabled", "True", True)
PTL_FALSE = ("0", "false", "f", "no", "n", "disable", "disabled", "False", False)
PTL_NONE = ("None", None)
PTL_FORMULA = "__formula__"
PTL_NOARG = "__noarg__"
PTL_ALL = "__ALL__"
