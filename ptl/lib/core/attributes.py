"""Facts about PBS's attributes: which exist, their types, who sets them, and their defaults."""

import difflib
import functools
from collections.abc import Iterable
from dataclasses import dataclass

from ptl.lib.core import constants as c
from ptl.lib.core import ifl

USER, OPERATOR, MANAGER, NOBODY = range(4)
_LEVELS = {"u": USER, "o": OPERATOR, "m": MANAGER, "n": NOBODY}


@dataclass(frozen=True)
class Attribute:
    """One attribute of one kind of object. ``rank`` is its place in listings."""

    name: str
    #: A value type, or ``acl``, ``limits``, ``resources`` or ``resource_limits``.
    kind: str
    writer: int
    reader: int
    modelled: bool
    rank: int

    @property
    def per_resource(self) -> bool:
        return self.kind in ("resources", "resource_limits")


def _table(text: str) -> dict[str, Attribute]:
    """Read ``[!]name:kind:access`` words. ``!`` marks what the sandbox does not model.

    Access is the least rank that may write, then the least that may read if that is not ``u``.
    """
    table = {}
    for rank, word in enumerate(text.split()):
        name, kind, access = word.lstrip("!").split(":")
        writer, reader = _LEVELS[access[0]], _LEVELS[access[1:] or "u"]
        table[name.lower()] = Attribute(name, kind, writer, reader, word[0] != "!", rank)
    return table


_SOFT_LIMITS = """
    !max_user_run_soft:long:o !max_group_run_soft:long:o !max_user_res_soft:resources:o
    !max_group_res_soft:resources:o
"""

_SERVER = _table(f"""
    server_state:string:n server_host:string:n scheduling:boolean:o max_running:long:o
    max_queued:limits:o max_queued_res:resource_limits:o max_run:limits:o
    max_run_res:resource_limits:o !max_run_soft:limits:o !max_run_res_soft:resource_limits:o
    max_user_run:long:o max_group_run:long:o max_user_res:resources:o max_group_res:resources:o
    {_SOFT_LIMITS} !pnames:string_array:m total_jobs:long:n state_count:string:n
    !acl_host_enable:boolean:m acl_hosts:acl:m !acl_host_moms_enable:boolean:m
    !acl_resv_host_enable:boolean:m !acl_resv_hosts:acl:m !acl_resv_group_enable:boolean:m
    !acl_resv_groups:acl:m !acl_user_enable:boolean:m acl_users:acl:m
    !acl_resv_user_enable:boolean:m !acl_resv_users:acl:m acl_roots:acl:m managers:acl:m
    operators:acl:m default_queue:string:o log_events:long:o !mailer:string:m mail_from:string:m
    query_other_jobs:boolean:m resources_available:resources:o resources_default:resources:o
    default_chunk:resources:o resources_max:resources:o resources_assigned:resources:n
    scheduler_iteration:long:o comment:string:o !default_node:string:m !node_pack:boolean:m
    flatuid:boolean:m resv_enable:boolean:m node_fail_requeue:long:o max_array_size:long:o
    !resend_term_delay:long:o !node_group_enable:boolean:o !node_group_key:string_array:o
    !default_qdel_arguments:string:o default_qsub_arguments:string:o !rpp_retry:long:m
    !rpp_highwater:long:m !pbs_license_info:string:m !pbs_license_min:long:m
    !pbs_license_max:long:m !pbs_license_linger_time:long:m license_count:string:n
    pbs_version:string:n job_sort_formula:string:m !eligible_time_enable:boolean:m
    !reserve_retry_time:long:mm !reserve_retry_init:long:mm job_history_enable:boolean:m
    job_history_duration:duration:m !max_concurrent_provision:long:m
    !resv_post_processing_time:duration:o !backfill_depth:long:o
    !clear_topjob_estimates_enable:boolean:m !job_requeue_timeout:duration:o
    !python_restart_max_hooks:long:m !python_restart_max_objects:long:m
    !python_restart_min_interval:duration:m queued_jobs_threshold:limits:o
    queued_jobs_threshold_res:resource_limits:o jobscript_max_size:size:m
    !restrict_res_to_release_on_suspend:string_array:m power_provisioning:boolean:nm
    !show_hidden_attribs:boolean:m !sync_mom_hookfiles_timeout:long:m !rpp_max_pkt_check:long:m
    !max_job_sequence_id:long:m !acl_krb_realm_enable:boolean:m !acl_krb_realms:acl:m
    !acl_krb_submit_realms:acl:m !cred_renew_enable:boolean:m !cred_renew_tool:string:m
    !cred_renew_period:duration:m !cred_renew_cache_period:duration:m
""")

_QUEUE = _table(f"""
    queue_type:string:o Priority:long:o max_queuable:long:o total_jobs:long:n state_count:string:n
    max_running:long:o max_queued:limits:o max_queued_res:resource_limits:o
    acl_host_enable:boolean:o acl_hosts:acl:o acl_user_enable:boolean:o acl_users:acl:o
    from_route_only:boolean:m resources_max:resources:o resources_min:resources:o
    resources_default:resources:o max_array_size:long:o comment:string:o
    acl_group_enable:boolean:o acl_groups:acl:o !checkpoint_min:long:o default_chunk:resources:o
    resources_available:resources:o resources_assigned:resources:n kill_delay:long:o
    max_user_run:long:o max_group_run:long:o max_run:limits:o max_run_res:resource_limits:o
    !max_run_soft:limits:o !max_run_res_soft:resource_limits:o hasnodes:boolean:n
    max_user_res:resources:o max_group_res:resources:o {_SOFT_LIMITS}
    !node_group_key:string_array:o !backfill_depth:long:o route_destinations:string_array:m
    !alt_router:boolean:m route_held_jobs:boolean:o route_waiting_jobs:boolean:o
    route_retry_time:long:o !route_lifetime:long:o enabled:boolean:o started:boolean:o
    queued_jobs_threshold:limits:o queued_jobs_threshold_res:resource_limits:o !partition:string:m
""")

_NODE = _table("""
    Mom:string_array:m !Port:long:oo pbs_version:string:no ntype:string:n state:string:o
    pcpus:long:n Priority:long:o jobs:string:n !max_running:long:o !max_user_run:long:o
    !max_group_run:long:o !no_tasks:boolean:o !pnames:string_array:m resv:string:n
    resources_available:resources:o resources_assigned:resources:n queue:string:m comment:string:o
    resv_enable:boolean:m !no_multinode_jobs:boolean:m sharing:string:n !provision_enable:boolean:m
    !current_aoe:string:m !in_multivnode_host:long:mm license:string:n !vnode_pool:long:m
    !power_provisioning:boolean:m !current_eoe:string:m !partition:string:o
    !poweroff_eligible:boolean:m last_state_change_time:time:n last_used_time:time:n
""")

_SCHED = _table("""
    !sched_host:string:m !sched_cycle_length:duration:o !do_not_span_psets:boolean:o
    !only_explicit_psets:boolean:o !sched_preempt_enforce_resumption:boolean:m
    !preempt_targets_enable:boolean:m job_sort_formula_threshold:float:mo !throughput_mode:boolean:m
    !job_run_wait:string:m opt_backfill_fuzzy:string:m !partition:string:m !sched_priv:string:m
    !sched_log:string:m scheduling:boolean:m scheduler_iteration:long:m !sched_user:string:m
    comment:string:m state:string:n preempt_queue_prio:long:m !preempt_prio:string:m
    !preempt_order:string:m !preempt_sort:string:m log_events:long:o job_sort_formula:string:m
    server_dyn_res_alarm:long:m !attr_update_period:long:m
""")

_JOB = _table("""
    Job_Name:string:u Job_Owner:string:n resources_used:resources:n job_state:string:n
    queue:string:n server:string:n Account_Name:string:u !Checkpoint:string:u ctime:time:n
    depend:string:u Error_Path:string:u exec_host:string:n exec_vnode:string:n
    Execution_Time:time:u group_list:string_array:u Hold_Types:string:u !interactive:boolean:u
    Join_Path:string:u Keep_Files:string:u Mail_Points:string:u Mail_Users:string_array:u
    mtime:time:n !no_stdio_sockets:boolean:u Output_Path:string:u Priority:long:u qtime:time:n
    Remove_Files:string:u Rerunable:boolean:u Resource_List:resources:u schedselect:string:nm
    stime:time:n obittime:time:n session_id:long:n Shell_Path_List:string_array:u !sandbox:string:u
    jobdir:string:n stagein:string_array:u stageout:string_array:u substate:long:n
    User_List:string_array:u Variable_List:string:u euser:string:nm egroup:string:nm
    hashname:string:nm queue_rank:long:nm queue_type:string:nm comment:string:o etime:time:n
    umask:long:u block:boolean:u run_count:long:u !eligible_time:duration:o Stageout_status:long:n
    Exit_status:long:n Submit_arguments:string:u executable:string:u argument_list:string:u
    array:boolean:n array_id:string:n array_index:long:n array_state_count:string:n
    array_indices_submitted:string:u array_indices_remaining:string:n !estimated:resources:m
    history_timestamp:long:n project:string:u run_version:long:nm !topjob_ineligible:boolean:mm
    !release_nodes_on_stageout:boolean:u !tolerate_node_failures:string:u Submit_Host:string:u
    !create_resv_from_job:boolean:u max_run_subjobs:long:u
""")

#: The attributes of each kind of object, by their names in lower case.
ATTRIBUTES = {c.SERVER: _SERVER, c.QUEUE: _QUEUE, c.NODE: _NODE, c.SCHED: _SCHED, c.JOB: _JOB}

#: Those of reservations and hooks, and those that the sandbox has never heard of, by type. Text
#: that has an ``ATTR_*`` constant is left out.
_OTHERS = {
    "long": """
        accrue_type alarm FLicenses forward_x11_port freq hop_count job_kill_delay license_info
        order ptime reserve_count reserve_index reserve_substate sample_starttime sched_hint
    """,
    "time": "credential_validity reserve_end reserve_retry reserve_start",
    "duration": "delete_idle_time provision_timeout reserve_duration",
    "boolean": "debug enabled gui has_runjob_hook provision_enable topjob",
    "string_array": "event fail_action maintenance_jobs node_set",
    "string": """
        credential_id exec_host_acct exec_host_orig exec_vnode_acct exec_vnode_deallocated flag
        exec_vnode_orig id prov_vnode schedselect_orig topology_info type user
    """,
    "resources": """
        Resource_List_acct Resource_List_orig reserve_standing_revert resources_used_acct
        resources_used_update resource_released_list
    """,
}
_NAMED = [value for name, value in vars(ifl).items() if name.startswith("ATTR_")]
#: The type of every attribute, by its proper name. A name has one type on all kinds of object.
_TYPES = (
    {name: "string" for name in _NAMED if isinstance(name, str)}
    | {name: kind for kind, names in _OTHERS.items() for name in names.split()}
    | {row.name: row.kind for table in ATTRIBUTES.values() for row in table.values()}
)
_KNOWN = {name.lower(): name for name in _TYPES}


@dataclass
class Resource:
    """A resource's definition."""

    name: str
    kind: str
    #: As ``qmgr`` shows them: h for a chunk's, n or f if vnodes count it, q if the server does.
    flags: str = ""
    builtin: bool = False
    modelled: bool = True

    @property
    def consumable(self) -> bool:
        return "n" in self.flags or "f" in self.flags


_BUILTIN = """
    cput:duration:m mem:size:hqnm walltime:duration:m !soft_walltime:duration:r
    !min_walltime:duration: !max_walltime:duration: ncpus:long:hqnm naccelerators:long:hqnm
    select:string: place:string:m nodes:string: nodect:long:qr arch:string:hm !nchunk:long:hr
    vntype:string_array:h mpiprocs:long:hq ompthreads:long:h cpupercent:long:r energy:float:r
    !file:size:m !pmem:size:m vmem:size:hqnm !pvmem:size:m !nice:long:m !pcput:duration:m
    host:string:h vnode:string:h software:string: site:string:m !aoe:string_array:h
    !eoe:string_array:h !preempt_targets:string_array: accelerator:boolean:hm
    accelerator_model:string:hm accelerator_memory:size:hqnm !accelerator_group:string_array:h
    hbmem:size:hqnm !pstate:string:m !pgov:string:m !pcap_node:long:m !pcap_accelerator:long:m
    !nodemask:string:rm !hpm:long:qm !ssinodes:long:m !resc:string_array: !exec_vnode:string:r
    !start_time:time:r !partition:string:rm
"""
#: The resources that every server has, by name.
RESOURCES = {
    name: Resource(name, kind, flags, builtin=True, modelled=word[0] != "!")
    for word in _BUILTIN.split()
    for name, kind, flags in [word.lstrip("!").split(":")]
}

_RESOURCE_TYPES = {name: resource.kind for name, resource in RESOURCES.items()}
_RESOURCE_TYPES["pe_mask"] = "string"

_NODE_STATES = """
    free offline offline_by_mom down Stale busy job-busy job-exclusive job-sharing resv-exclusive
    state-unknown provisioning wait-provisioning maintenance initializing unresolvable sleep
"""
_RESERVATION_STATES = """
    NONE UNCONFIRMED CONFIRMED WAIT TIME_TO_RUN RUNNING FINISHED BEING_DELETED DELETED DELETING_JOBS
    DEGRADED BEING_ALTERED IN_CONFLICT
"""
_SERVER_STATES = "Active Idle Scheduling Hot_Start Terminating Terminating_Delay"
#: All the values that some attributes can have, by kind of object and name.
STATES: dict[tuple[int | None, str], list[str]] = {
    (c.JOB, "job_state"): list("BEFHMQRSTUWX"),
    (c.NODE, "state"): _NODE_STATES.split(),
    (c.HOST, "state"): [*_NODE_STATES.split(), "<various>"],
    (c.RESV, "reserve_state"): [f"RESV_{state}" for state in _RESERVATION_STATES.split()],
    (c.SERVER, "server_state"): _SERVER_STATES.split(),
    (c.SCHED, "state"): ["idle", "scheduling", "down"],
    (c.QUEUE, "queue_type"): ["Execution", "Route"],
}

#: Stands for a default that depends on the installation.
ANY = "*"

_HOOK = {
    "type": ANY,
    "enabled": "true",
    "event": '""',
    "user": "pbsadmin",
    "alarm": "30",
    "freq": "120",
    "order": "1",
    "debug": "false",
    "fail_action": "none",
}
#: The attributes that PBS puts back when they are unset.
_RESTORED: dict[int, dict[str, str]] = {
    c.SERVER: {
        "clear_topjob_estimates_enable": "False",
        "default_chunk.ncpus": "1",
        "eligible_time_enable": "False",
        "log_events": "511",
        "mail_from": "adm",
        "mailer": ANY,
        "max_array_size": "10000",
        "max_concurrent_provision": "5",
        "max_job_sequence_id": "9999999",
        "node_fail_requeue": "310",
        "pbs_license_linger_time": "31536000",
        "pbs_license_max": "2147483647",
        "pbs_license_min": "0",
        "power_provisioning": "False",
        "query_other_jobs": "True",
        "resend_term_delay": "5",
        "resources_default.ncpus": "1",
        "resv_enable": "True",
        "scheduler_iteration": "600",
        "scheduling": "True",
    },
    c.SCHED: {
        "job_run_wait": "runjob_hook",
        "log_events": "767",
        "partition": "pbs-default",
        "preempt_order": "SCR",
        "preempt_prio": "express_queue, normal_jobs",
        "preempt_queue_prio": "150",
        "preempt_sort": "min_time_since_start",
        "sched_cycle_length": "00:20:00",
        "sched_host": ANY,
        "sched_log": ANY,
        "sched_priv": ANY,
        "scheduler_iteration": "600",
        "scheduling": ANY,
        "server_dyn_res_alarm": "30",
        "throughput_mode": "True",
    },
    c.NODE: {"resv_enable": "True", "sharing": "default_shared"},
    c.HOOK: _HOOK,
    c.PBS_HOOK: _HOOK,
}


def _kept(kind: int, more: str = "") -> set[str]:
    rows = ATTRIBUTES.get(kind, {}).values()
    unwritable = {row.name for row in rows if row.writer == NOBODY}
    return {"id", *more.split(), *(unwritable - _RESTORED.get(kind, {}).keys())}


#: The attributes that PBS keeps for itself.
READ_ONLY: dict[int, set[str]] = {
    c.SERVER: _kept(c.SERVER, "FLicenses provision_enable"),
    c.QUEUE: _kept(c.QUEUE),
    c.SCHED: _kept(c.SCHED, "comment pbs_version"),
    c.NODE: _kept(c.NODE, "in_multivnode_host license_info maintenance_jobs topology_info"),
    c.HOOK: _kept(c.HOOK, "type"),
    c.PBS_HOOK: _kept(c.PBS_HOOK, "type user"),
    c.RSC: _kept(c.RSC),
}


def type_of(name: str) -> str | None:
    """Return the type of ``name`` or ``name.resource``; None if it is not one of PBS's own."""
    base, _, resource = name.lower().partition(".")
    kind = _TYPES.get(_KNOWN.get(base, ""))
    if kind == "resources" and resource:
        return _RESOURCE_TYPES.get(resource)
    return kind


def custom_resource(name: str) -> str | None:
    """Return the resource in ``name.resource``, unless it is one of PBS's own."""
    base, _, resource = name.partition(".")
    per_resource = type_of(base) in ("resources", "resource_limits")
    return (
        resource if per_resource and resource and resource.lower() not in _RESOURCE_TYPES else None
    )


def fixed_defaults(kind: int) -> dict[str, str]:
    """Return the defaults that are the same everywhere. Some return only when PBS restarts."""
    return {name: value for name, value in _RESTORED[kind].items() if value != ANY}


def default_of(kind: int, status: dict[str, str], name: str) -> str | None:
    """Return the value that an attribute has when it is unset; None if it then has none."""
    if kind == c.NODE and name == "resources_available.ncpus":
        return status.get("pcpus", "1")
    return _RESTORED.get(kind, {}).get(name.lower())


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return ``; did you mean ...?`` if one of the known words is like this one."""
    spellings = {each.lower(): each for each in known}
    near = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""


def is_near_miss(name: str) -> bool:
    """Return whether a name is one of PBS's attributes, or is very like one."""
    return bool(nearest(name.partition(".")[0], _TYPES, 0.85))


_OF_RESERVATIONS = """
    queue Resource_List schedselect resources_used User_List group_list server Account_Name ctime
    mtime Mail_Points Mail_Users hashname Priority interactive Variable_List euser egroup
    Submit_Host partition reserve_state
"""
_OWN = {kind: {row.name for row in table.values()} for kind, table in ATTRIBUTES.items()}
_OWN |= {c.HOST: _OWN[c.NODE], c.RESV: set(_OF_RESERVATIONS.split()), c.RSC: {"type", "flag"}}
_OWN |= {c.HOOK: set(_HOOK), c.PBS_HOOK: set(_HOOK)}
#: The attributes of which it is known which kinds of object have them.
_PLACED = set().union(*_OWN.values())


@functools.lru_cache(maxsize=256)
def misspelling(name: str, kind: int | None = None) -> str | None:
    """Return a remark if PBS, or this kind of object, has no such attribute; with the nearest."""
    base, dot, resource = name.partition(".")
    own = set(_TYPES)
    if kind in _OWN:
        own -= _PLACED - _OWN[kind] - READ_ONLY.get(kind, set())
    proper = _KNOWN.get(base.lower())
    if proper is None and name != "Resv ID":
        return f"PBS has no attribute {name!r}{nearest(base, own)}"
    if proper and kind is not None and proper not in own:
        noun = c.PBS_OBJ_MAP[kind]
        return f"a {noun} has no attribute {name!r}{nearest(f'{noun}_{base}', _OWN[kind])}"
    if dot and proper in _PLACED and not (resource and _TYPES[proper].startswith("resource")):
        return f"{name!r} is no resource of {proper}; did you mean {proper!r}?"
    return None
