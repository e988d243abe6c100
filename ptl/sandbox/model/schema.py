"""The attributes of each kind of object, in the order in which PBS lists them; and resources."""

import functools
from dataclasses import dataclass

from ptl.sandbox.model.errors import Code, Refusal

USER, OPERATOR, MANAGER, NOBODY = range(4)
_LEVELS = {"u": USER, "o": OPERATOR, "m": MANAGER, "n": NOBODY}


@dataclass(frozen=True)
class Attribute:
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
    """Read ``[!]name:kind:access`` words. ``!`` marks what is not modelled.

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

SERVER = _table(f"""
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

QUEUE = _table(f"""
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
    !route_retry_time:long:o !route_lifetime:long:o enabled:boolean:o started:boolean:o
    queued_jobs_threshold:limits:o queued_jobs_threshold_res:resource_limits:o !partition:string:m
""")

NODE = _table("""
    Mom:string_array:m !Port:long:oo pbs_version:string:no ntype:string:n state:string:o
    pcpus:long:n Priority:long:o jobs:string:n !max_running:long:o !max_user_run:long:o
    !max_group_run:long:o !no_tasks:boolean:o !pnames:string_array:m resv:string:n
    resources_available:resources:o resources_assigned:resources:n queue:string:m comment:string:o
    resv_enable:boolean:m !no_multinode_jobs:boolean:m sharing:string:n !provision_enable:boolean:m
    !current_aoe:string:m !in_multivnode_host:long:mm license:string:n !vnode_pool:long:m
    !power_provisioning:boolean:m !current_eoe:string:m !partition:string:o
    !poweroff_eligible:boolean:m last_state_change_time:time:n last_used_time:time:n
""")

SCHED = _table("""
    !sched_host:string:m !sched_cycle_length:duration:o !do_not_span_psets:boolean:o
    !only_explicit_psets:boolean:o !sched_preempt_enforce_resumption:boolean:m
    !preempt_targets_enable:boolean:m job_sort_formula_threshold:float:mo !throughput_mode:boolean:m
    !job_run_wait:string:m opt_backfill_fuzzy:string:m !partition:string:m !sched_priv:string:m
    !sched_log:string:m scheduling:boolean:m scheduler_iteration:long:m !sched_user:string:m
    comment:string:m state:string:n preempt_queue_prio:long:m !preempt_prio:string:m
    !preempt_order:string:m !preempt_sort:string:m log_events:long:o job_sort_formula:string:m
    server_dyn_res_alarm:long:m !attr_update_period:long:m
""")

JOB = _table("""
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

Table = dict[str, Attribute]
TABLES = {"server": SERVER, "queue": QUEUE, "node": NODE, "sched": SCHED, "job": JOB}


def attribute(table: Table, key: str) -> Attribute:
    """Return the attribute of ``name`` or ``name.resource``, in any letter case."""
    try:
        return table[key.partition(".")[0].lower()]
    except KeyError:
        raise Refusal(Code.UNKNOWN_ATTRIBUTE) from None


@functools.lru_cache(maxsize=1024)
def listed(kind: str, keys: tuple[str, ...], level: int) -> list[str]:
    """Return those of the keys that a requester of this rank sees, in PBS's order."""
    rows = ((attribute(TABLES[kind], key), key) for key in keys)
    ranked = ((row.rank, key.lower(), key) for row, key in rows if row.reader <= level)
    return [key for *_, key in sorted(ranked)]


@dataclass
class Resource:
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
    select:string: place:string: nodes:string: nodect:long:qm arch:string:hm !nchunk:long:h
    vntype:string_array:h mpiprocs:long:hq ompthreads:long:h cpupercent:long:r energy:float:r
    !file:size:m !pmem:size:m vmem:size:hqnm !pvmem:size:m !nice:long:m !pcput:duration:m
    host:string:h vnode:string:h software:string:m site:string:m !aoe:string_array:h
    !eoe:string_array:h !preempt_targets:string_array: accelerator:boolean:hm
    accelerator_model:string:hm accelerator_memory:size:hqnm !accelerator_group:string_array:h
    hbmem:size:hqnm !pstate:string: !pgov:string: !pcap_node:long: !pcap_accelerator:long:
"""


def builtin_resources() -> dict[str, Resource]:
    """Return the resources that every server has, by name."""
    found = {}
    for word in _BUILTIN.split():
        name, kind, flags = word.lstrip("!").split(":")
        found[name] = Resource(name, kind, flags, builtin=True, modelled=word[0] != "!")
    return found
