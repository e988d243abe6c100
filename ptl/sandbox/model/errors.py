"""The ways in which a request is refused."""

from enum import Enum


class Code(Enum):
    """PBS's error numbers and texts. Some texts end in a blank, as PBS's do."""

    UNKNOWN_JOB = 15001, "Unknown Job Id"
    UNKNOWN_ATTRIBUTE = 15002, "Undefined attribute "
    READ_ONLY = 15003, "Cannot set attribute, read only or insufficient permission "
    INVALID_REQUEST = 15004, "Invalid request"
    PERMISSION = 15007, "Unauthorized Request "
    BAD_HOST = 15008, "Access from host not allowed, or unknown host"
    UNKNOWN_SIGNAL = 15013, "Unknown/illegal signal name"
    BAD_VALUE = 15014, "Illegal attribute or resource value"
    RUNNING = 15015, "Cannot modify attribute while job running "
    BAD_STATE = 15016, "Request invalid for state of job"
    UNKNOWN_QUEUE = 15018, "Unknown queue"
    QUEUE_DISABLED = 15021, "Queue is not enabled"
    QUEUE_ACCESS = 15022, "Access to queue is denied"
    BAD_USER = 15023, "Bad UID for job execution"
    QUEUE_EXISTS = 15025, "Queue already exists"
    QUEUE_TYPE = 15026, "Warning: type of queue {} incompatible with attribute {}"
    BUSY = 15027, "Cannot delete busy object"
    QUEUE_NAME = 15028, ""
    INCOMPLETE_QUEUE = 15030, "Cannot enable queue, incomplete definition"
    UNKNOWN_RESOURCE = 15035, "Unknown resource"
    EXCEEDS_LIMITS = 15036, "Job violates queue and/or server resource limits"
    NO_DEFAULT_QUEUE = 15037, "No default queue specified"
    NOT_RERUNNABLE = 15038, "job is not rerunnable"
    NO_ROUTE = 15039, "Job rejected by all possible destinations"
    MOM_REFUSED = 15041, "Execution server rejected request"
    BAD_DEPENDENCY = 15042, "Invalid Job Dependency"
    UNAVAILABLE = 15044, "Resource temporarily unavailable"
    BAD_GROUP = 15045, "Bad GID for job execution"
    QUEUE_FULL = 15046, "Maximum number of jobs already in queue"
    DUPLICATE = 15055, "Duplicate entry in list "
    UNKNOWN_NODE = 15062, "Unknown node "
    NO_NODES = 15064, "Server has no node list"
    NODE_EXISTS = 15066, "Node name already exists"
    BAD_NODE_STATE = 15067, "Illegal value for node"
    EXCLUSIVE_VALUES = 15068, "Mutually exclusive values for "
    NO_MOM = 15070, "Server could not connect to MOM"
    NO_SCHEDULER = 15099, "Could not contact Scheduler"
    ARRAY_SIZE = 15107, "Array job exceeds server or queue size limit"
    NOT_A_CHUNK = 15108, 'Resource invalid in "select" specification:'
    BESIDE_SELECT = 15109, '"-lresource=" cannot be used with "select" or "place", resource is:'
    PLACE_ALONE = 15111, 'Cannot have "place" without "select"'
    TWICE_IN_CHUNK = (
        15116,
        "duplicated resource within a section of a select specification, resource is:",
    )
    BAD_FORMULA = 15123, "Invalid Formula Format"
    FORMULA_KEYWORD = 15124, "Formula contains invalid keyword"
    FORMULA_TYPE = 15125, "Formula contains a resource of an invalid type"
    HOOK = 15136, "hook error"
    FINISHED = 15139, "Job has finished"
    NO_HISTORY = 15140, "PBS is not configured to maintain job history"
    NODES_BESIDE_SELECT = 15110, "Cannot be used with select or place:"
    BAD_NODE_SPEC = 15089, "node(s) specification error"
    NEEDS_QUEUE_TYPE = 15137, "Queue type must be set"
    SCRIPT_LIMIT = 15176, "jobscript max size exceeds 2GB"
    NOT_FOR_ARRAYS = 15029, "not supported for Array Jobs"
    BAD_NAME = 15172, "Invalid object name"
    NAME_TOO_LONG = 15173, "name is too long"
    MIXED_LIMITS = 15141, "Cannot mix old and new style queue/run limit enforcement types"
    JOB_LIMIT = 15142, ""
    RESOURCE_LIMIT = 15143, ""
    FINISHED_SUBJOB = 15159, "Request invalid for finished array subjob"
    RESOURCE_BUSY = 15174, "Resource busy on"
    SCRIPT_SIZE = 15175, "jobscript size exceeded the jobscript_max_size"
    SCHEDULER_STAYS = 15214, "Can not delete Scheduler"
    UNSATISFIED = 15229, "Finished job did not satisfy dependency"
    NOT_AN_ARRAY = 15231, "Attribute has to be set on an array job"


class Refusal(Exception):
    """The server's answer to a request that it will not carry out."""

    def __init__(self, code: Code, about: str = "", *, text: str | None = None) -> None:
        self.code = code
        self.number: int = code.value[0]
        usual = f"{code.value[1]} {about}" if about else code.value[1]
        self.text: str = usual if text is None else text
        super().__init__(self.text)


class Unmodelled(Exception):
    """PBS would do something here that the sandbox does not. The argument names it."""
