"""Facts about PBS's attributes: which exist, which can't be set, and what unsetting leaves."""

import difflib

from ptl.lib.core import constants as c
from ptl.lib.core import ifl

#: Stands for a default that depends on the installation.
ANY = "*"

_HOOK = {
    "alarm": "30",
    "debug": "false",
    "enabled": "true",
    "event": '""',
    "fail_action": "none",
    "freq": "120",
    "order": "1",
    "type": ANY,
    "user": "pbsadmin",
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

_COUNTS = {"id", "total_jobs", "state_count", "resources_assigned"}
#: The attributes that PBS keeps for itself.
READ_ONLY: dict[int, set[str]] = {
    c.SERVER: {*_COUNTS, "server_state", "server_host", "license_count", "pbs_version"}
    | {"FLicenses", "provision_enable"},
    c.QUEUE: {*_COUNTS, "hasnodes"},
    c.SCHED: {"id", "state", "pbs_version", "comment"},
    c.NODE: {*_COUNTS, "pbs_version", "ntype", "pcpus", "jobs", "resv", "license", "license_info"}
    | {"last_state_change_time", "last_used_time", "in_multivnode_host", "maintenance_jobs"}
    | {"topology_info"},
    c.HOOK: {"id", "type"},
    c.PBS_HOOK: {"id", "type", "user"},
    c.RSC: {"id"},
}

#: The attributes that have no ``ATTR_*`` constant.
_UNNAMED = """
    Resource_List_acct Resource_List_orig Submit_Host acl_host_moms_enable acl_krb_realm_enable
    acl_krb_realms acl_krb_submit_realms array_indices_submitted attr_update_period
    create_resv_from_job cred_renew_cache_period cred_renew_enable cred_renew_period
    cred_renew_tool credential_id credential_validity current_eoe exec_host_acct exec_host_orig
    exec_vnode_acct exec_vnode_deallocated exec_vnode_orig gui has_runjob_hook
    job_sort_formula_threshold jobscript_max_size node_set obittime only_explicit_psets
    opt_backfill_fuzzy poweroff_eligible preempt_targets_enable prov_vnode provision_timeout ptime
    python_restart_max_hooks python_restart_max_objects python_restart_min_interval
    queued_jobs_threshold queued_jobs_threshold_res release_nodes_on_stageout
    reserve_standing_revert resources_used_acct resources_used_update run_version sched_user
    schedselect_orig show_hidden_attribs sync_mom_hookfiles_timeout topjob topjob_ineligible
    vnode_pool flag
"""
_KNOWN = {
    value.lower(): value
    for name, value in vars(ifl).items()
    if name.startswith("ATTR_") and isinstance(value, str)
} | {name.lower(): name for table in (*_RESTORED.values(), *READ_ONLY.values()) for name in table}
_KNOWN |= {name.lower(): name for name in _UNNAMED.split()}


def fixed_defaults(kind: int) -> dict[str, str]:
    """Return the defaults that are the same everywhere. Some return only when PBS restarts."""
    return {name: value for name, value in _RESTORED[kind].items() if value != ANY}


def default_of(kind: int, status: dict[str, str], name: str) -> str | None:
    """Return the value that an attribute has when it is unset; None if it then has none."""
    if kind == c.NODE and name == "resources_available.ncpus":
        return status.get("pcpus", ANY) if "[" not in status["id"] else ANY
    return _RESTORED.get(kind, {}).get(name.lower())


def misspelling(name: str) -> str | None:
    """Return a remark if PBS has no attribute of this name, with the nearest that it has."""
    base = name.partition(".")[0].lower()
    if base in _KNOWN:
        return None
    near = difflib.get_close_matches(base, _KNOWN, n=1)
    return f"PBS has no attribute {name!r}" + (
        f"; did you mean {_KNOWN[near[0]]!r}?" if near else ""
    )
