"""The attributes that each of a hook's objects has, in PBS's order, with their types.

A word is ``name:type``. No type means ``pbs_str``, an empty one is the name in lower case, and a
letter is short for one. ``!`` marks what ``queuejob`` and ``modifyjob`` hooks may not set.
"""

_LETTERS = {"i": "pbs_int", "f": "pbs_float", "b": "pbs_bool", "d": "duration", "z": "size"}
_LETTERS |= {"r": "pbs_resource", "g": "_generic_attr"}

_JOB = """
    !id:str failed_mom_list:list succeeded_mom_list:list _connect_server:str Job_Name:name
    !Job_Owner !resources_used:r !resources_used_acct:r !resources_used_update:r !job_state:
    !resv:_resv queue:_queue !server:_server Account_Name Checkpoint: !ctime:i depend:
    Error_Path:path !exec_host: !exec_host2 !exec_host_acct !exec_host_orig !exec_vnode:
    !exec_vnode_acct !exec_vnode_deallocated !exec_vnode_orig Execution_Time:i group_list:
    Hold_Types: !interactive:i Join_Path: Keep_Files: Mail_Points: Mail_Users:email_list !mtime:i
    no_stdio_sockets:b Output_Path:path Priority: !qtime:i Remove_Files Rerunable:b Resource_List:r
    !Resource_List_orig:r !Resource_List_acct:r !schedselect:select !schedselect_orig !stime:i
    !obittime:i !session_id:i Shell_Path_List:path_list sandbox: !jobdir stagein:staging_list
    stageout:staging_list !substate:i User_List: Variable_List:pbs_env !euser !egroup !hashname
    !hop_count:i !queue_rank:g !queue_type: sched_hint:i !security comment !cookie !alt_id !alt_id2
    !etime:i !reserve_ID !last_context_refresh:i gridname umask:i !block:i cred run_count:i
    !accounting_id eligible_time:d !accrue_type:i !sample_starttime:i !job_kill_delay:i
    !Stageout_status:i !Exit_status:i Submit_arguments executable argument_list !prov_vnode !array:b
    !array_id !array_index:i !array_state_count:state_count array_indices_submitted:range
    !array_indices_remaining estimated:r node_set !history_timestamp:i project: forward_x11_cookie
    !forward_x11_port:i ptime:i !run_version:i !gui:b !topjob:b topjob_ineligible:b
    !resources_released !resource_released_list:r release_nodes_on_stageout:b tolerate_node_failures
    Submit_Host credential_id !credential_validity:i create_resv_from_job:b max_run_subjobs:i
    _other_:g
"""
_SERVER = """
    name:str _connect_server:str server_state: server_host scheduling:b max_running:i max_queued:str
    max_queued_res:r max_run:str max_run_res:r max_run_soft:str max_run_res_soft:r max_user_run:i
    max_group_run:i max_user_res:r max_group_res:r max_user_run_soft:i max_group_run_soft:i
    max_user_res_soft:r max_group_res_soft:r pnames total_jobs:i state_count: acl_host_enable:b
    acl_hosts:acl acl_host_moms_enable:b acl_resv_host_enable:b acl_resv_hosts:acl
    acl_resv_group_enable:b acl_resv_groups:acl acl_user_enable:b acl_users:acl
    acl_resv_user_enable:b acl_resv_users:acl acl_roots:acl managers:acl operators:acl
    default_queue:_queue log_events:i mailer mail_from query_other_jobs:b resources_available:r
    resources_default:r default_chunk:r resources_max:r resources_assigned:r resources_cost:r
    system_cost:i scheduler_iteration:d comment default_node node_pack:b flatuid:b resv_enable:b
    node_fail_requeue:i max_array_size:i resend_term_delay:i require_cred_enable:b require_cred
    node_group_enable:b node_group_key: default_qdel_arguments:args default_qsub_arguments:args
    rpp_retry:i rpp_highwater:i pbs_license_info pbs_license_min:i pbs_license_max:i
    pbs_license_linger_time:i license_count: pbs_version:version job_sort_formula:
    eligible_time_enable:b reserve_retry_time:i reserve_retry_init:i job_history_enable:b
    job_history_duration:d provision_enable:b max_concurrent_provision:i provision_timeout:d
    resv_post_processing_time:d backfill_depth:i clear_topjob_estimates_enable:b
    job_requeue_timeout:d python_restart_max_hooks:i python_restart_max_objects:i
    python_restart_min_interval:d queued_jobs_threshold:str queued_jobs_threshold_res:r
    jobscript_max_size:z restrict_res_to_release_on_suspend power_provisioning:b
    show_hidden_attribs:b sync_mom_hookfiles_timeout:i rpp_max_pkt_check:i max_job_sequence_id:g
    has_runjob_hook:b acl_krb_realm_enable:b acl_krb_realms:acl acl_krb_submit_realms:acl
    cred_renew_enable:b cred_renew_tool cred_renew_period:d cred_renew_cache_period:d
"""
_QUEUE = """
    name:str _connect_server:str queue_type: Priority: max_queuable:i total_jobs:i state_count:
    max_running:i max_queued:str max_queued_res:r acl_host_enable:b acl_hosts:acl acl_user_enable:b
    acl_users:acl from_route_only:b resources_max:r resources_min:r resources_default:r
    require_cred_enable:b require_cred max_array_size:i comment acl_group_enable:b acl_groups:acl
    checkpoint_min:i rendezvous_retry:i reserved_expedite:i reserved_sync:i default_chunk:r
    resources_available:r resources_assigned:r kill_delay:i max_user_run:i max_group_run:i
    max_run:str max_run_res:r max_run_soft:str max_run_res_soft:r hasnodes:b max_user_res:r
    max_group_res:r max_user_run_soft:i max_group_run_soft:i max_user_res_soft:r
    max_group_res_soft:r node_group_key: backfill_depth:i route_destinations: alt_router:b
    route_held_jobs:b route_waiting_jobs:b route_retry_time:i route_lifetime:i enabled:b started:b
    queued_jobs_threshold:str queued_jobs_threshold_res:r partition
"""
_VNODE = """
    name:str _connect_server:str Mom Port:i pbs_version:version ntype:vnode_ntype state:vnode_state
    pcpus:i Priority:i jobs max_running:i max_user_run:i max_group_run:i no_tasks:b pnames
    resv:_resv resources_available:r resources_assigned:r queue:_queue comment resv_enable:b
    no_multinode_jobs:b sharing:vnode_sharing provision_enable:b current_aoe in_multivnode_host:i
    maintenance_jobs license license_info:i topology_info vnode_pool:i power_provisioning:b
    current_eoe partition poweroff_eligible:b last_state_change_time:i last_used_time:i
"""
_RESOURCES = """
    cput:d mem:z walltime:d soft_walltime:d min_walltime:d max_walltime:d ncpus:i naccelerators:i
    select: place: nodes nodect:i arch nchunk:i vntype mpiprocs:i ompthreads:i cpupercent:i energy:f
    file:z pmem:z vmem:z pvmem:z nice:i pcput:d nodemask hpm:i ssinodes:i host vnode:_vnode resc
    software: site exec_vnode: start_time:i noop:g partition aoe eoe preempt_targets accelerator:b
    accelerator_model accelerator_memory:z accelerator_group pstate hbmem:z pgov pcap_node:i
    pcap_accelerator:i
"""


def _table(text: str) -> dict[str, str]:
    words = (word.lstrip("!").partition(":") for word in text.split())
    return {
        name: _LETTERS.get(kind, kind or name.lower()) if colon else "pbs_str"
        for name, colon, kind in words
    }


JOB, SERVER, QUEUE, VNODE, RESOURCES = map(_table, (_JOB, _SERVER, _QUEUE, _VNODE, _RESOURCES))
READ_ONLY = {word[1:].partition(":")[0] for word in _JOB.split() if word[0] == "!"}
#: The type of a custom resource of each kind but text.
CUSTOM = {"long": "pbs_int", "float": "pbs_float", "boolean": "pbs_bool", "size": "size"}
