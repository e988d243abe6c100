"""What PBS's client library refuses before it sends a request."""

import re

from ptl.lib.core.attributes import RESOURCES, fixed_defaults
from ptl.lib.core.chunks import QUOTED, parse_select, unquote
from ptl.lib.core.constants import SCHED
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.commands.call import NAME, Call
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled

_LONGEST_JOB_NAME = 230
_LONGEST_QUEUE_NAME = 15
_PRIORITIES = range(-1024, 1024)


def _list_of(member: str) -> str:
    return rf"\s*{member}\s*(,\s*{member}\s*)*"


_WORD = f"((?!,){NAME})+"
_AT = f"{_WORD}(@{_WORD})?"
_FILE = r"(\\,|(?![@,])[ -~])+"
_STAGED = _list_of(rf"{_FILE}@((?![:,@])[!-~])+:{_FILE}")
_PAIR = rf"""[A-Za-z][\w-]*=({QUOTED}|(?![:+"'])[ -~])*"""
_CHUNK = rf"(\d+|(\d+:)?{_PAIR}(:{_PAIR})*)"
_NODE = r"\s*(\d[A-Za-z0-9]*|[A-Za-z][\w.=-]*)"
#: The values that a job's attributes and resources can have.
_SHAPES = {
    "Job_Name": r"[\w+\-.]+",
    "Checkpoint": r"[nscwu]|[cw]=\d+",
    "Hold_Types": r"[uos]+|p+|n+",
    "Join_Path": r"oe|eo|n",
    "Keep_Files": r"d*([oe][oed]*|n[nd]*)",
    "Remove_Files": r"[oe]+",
    "Mail_Points": r"(?!j$)[abej]+|n",
    "Mail_Users": _list_of(_AT),
    "User_List": _list_of(_AT),
    "group_list": _list_of(_AT),
    "Shell_Path_List": _list_of(f"(?=/){_AT}"),
    "stagein": _STAGED,
    "stageout": _STAGED,
    "sandbox": r"(?i:home|o_workdir|private)",
    "tolerate_node_failures": r"all|job_start|none",
    "array_indices_submitted": r"\d+-\d+(:\d+)?",
    "job_state": r"[BEFHMQRSTUWX]+",
    "select": rf"\s*{_CHUNK}(\+{_CHUNK})*(?<!=)",
    "nodes": rf"({_NODE}([+:#]{_NODE})*)?",
    "queue_type": r"(?i:e(x(e(c(u(t(i(on?)?)?)?)?)?)?)?|r(o(u(te?)?)?)?)",
}
_PREEMPTION = ("preempt_prio", "preempt_order", "preempt_sort")
#: Lists that may name each host only once.
_BY_HOST = ("User_List", "group_list", "Shell_Path_List")
_NOT_NEGATIVE = """
    ncpus nodect mpiprocs ompthreads cpupercent min_walltime max_walltime run_count max_run_subjobs
    rpp_retry reserve_retry_time reserve_retry_init backfill_depth server_dyn_res_alarm
    attr_update_period
"""
_POSITIVE = """
    rpp_highwater python_restart_max_hooks python_restart_max_objects jobscript_max_size
    sync_mom_hookfiles_timeout rpp_max_pkt_check max_job_sequence_id
"""
_LEAST = dict.fromkeys(_NOT_NEGATIVE.split(), 0) | dict.fromkeys(_POSITIVE.split(), 1)
#: Those whose type only the server checks.
_UNCHECKED = """
    acl_resv_group_enable preempt_queue_prio total_jobs hasnodes pcpus run_version history_timestamp
    array_index naccelerators accelerator accelerator_memory pcap_node pcap_accelerator nchunk
    start_time
"""
_UNCHECKED_HERE = [("queue", "resources_assigned"), ("node", "resources_assigned")]
_UNCHECKED_HERE += [("job", "queue_type"), ("server", "power_provisioning")]


def _in_range(name: str, kind: str, value: str) -> bool:
    if name == "Priority":
        if abs(number := int(values.normal(kind, value))) >= 2**31:
            raise Unmodelled("a priority so large that PBS overflows")
        return number in _PRIORITIES
    if name in _LEAST:
        return bool(value) and values.amount(kind, values.normal(kind, value)) >= _LEAST[name]
    if name == "array_indices_submitted":
        first, last, step = [*map(int, re.split("[-:]", value)), 1][:3]
        if max(last, step) >= 2**31 - 1 and first < last < 2**63:
            raise Unmodelled("array indices of 2147483647 and more, on which PBS's server can hang")
        return first < last < 2**63 and step > 0
    hosts = [item.partition("@")[2] for item in values.items(value)] if name in _BY_HOST else []
    return len(hosts) == len(set(hosts))


def is_valid(name: str, kind: str, value: str) -> bool:
    """Tell whether the library lets a value of an attribute or of a built-in resource by."""
    if name in _SHAPES and not re.fullmatch(_SHAPES[name], value, re.ASCII):
        return False
    try:
        if value and kind in (*NUMERIC, "boolean", "time") and name not in _UNCHECKED.split():
            values.normal(kind, value)
        return _in_range(name, kind, value)
    except ValueError:
        return False


def _check_resource(attribute: str, name: str, value: str) -> None:
    if not (resource := RESOURCES.get(name.lower())):
        return
    if resource.name == "preempt_targets":
        raise Unmodelled("the resource preempt_targets")
    if not is_valid(resource.name, resource.kind, value):
        raise Refusal(Code.BAD_VALUE, f"{attribute}.{name}")
    for chunk in parse_select(value) if resource.name == "select" else ():
        for inner, text in chunk.resources:
            if unquote(text).endswith(","):
                raise Unmodelled("a chunk with a value that ends in a comma")
            _check_resource(name, inner, unquote(text))


def check(kind: str, key: str, value: str | None) -> None:
    """Refuse an unknown attribute or a wrong value. There is no value to unset or to list."""
    row = schema.attribute(kind, key)
    attribute, _, resource = key.partition(".")
    if (kind, row.name) == ("node", "license"):  # Only the server knows it by that name.
        raise Refusal(Code.UNKNOWN_ATTRIBUTE)
    if value is None:
        return
    if row.name in _PREEMPTION and value != fixed_defaults(SCHED)[row.name]:
        raise Unmodelled(f"the sched attribute {row.name}")
    if row.name == "Resource_List" and not resource:
        raise Refusal(Code.UNKNOWN_RESOURCE)
    if row.name == "Job_Name" and len(value) > _LONGEST_JOB_NAME:
        raise Refusal(Code.NAME_TOO_LONG)
    if row.kind == "resources" and (kind, row.name) not in _UNCHECKED_HERE:
        _check_resource(attribute, resource, value)
    elif (kind, row.name) not in _UNCHECKED_HERE and not is_valid(row.name, row.kind, value):
        raise Refusal(Code.BAD_VALUE)


def check_roles(call: Call, text: str) -> None:
    if not text:
        raise Refusal(Code.BAD_VALUE)
    for entry in values.items(text):
        _, at, host = entry.partition("@")
        full = host if host.startswith("*") else call.world.layout.find_host(host)
        if at and host and full is None:
            raise Unmodelled("a manager or operator on a host outside the cluster")
        if (full or "*").lower() != host.lower():
            raise Refusal(Code.BAD_HOST)


def check_queue_name(name: str) -> None:
    if len(name) > _LONGEST_QUEUE_NAME:
        raise Refusal(Code.QUEUE_NAME)
    if not re.fullmatch(r"([A-Za-z0-9][\w-]*)?", name, re.ASCII):
        raise Refusal(Code.BAD_NAME, text="")
