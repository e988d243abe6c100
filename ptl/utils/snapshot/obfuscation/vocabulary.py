"""PBS's own words, which say nothing about a site."""

from ptl.lib.core import attributes
from ptl.sandbox.hooks.api.constants import EVENTS, SHARING


def words(text: str) -> frozenset[str]:
    """Return the words in a text."""
    return frozenset(text.split())


#: Names that PBS gives, or gives a meaning. They stand for themselves everywhere.
FIXED = words("""
    root localhost PBS_GENERIC PBS_ALL _pbs_project_default Scheduler Server pbs_server PBS_Server
    pbs_mom STDIN NULL UNSET
    """)
#: The hooks that come with PBS.
STOCK_HOOKS = words("""
    pbs_cgroups PBS_alps_inventory_check PBS_cray_atom PBS_power PBS_xeon_phi_provision
    PBS_translate_mpp PBS_ibwins
    """)
SCHED_CONFIG = words("""
    round_robin by_queue fair_share half_life unknown_shares log_filter dedicated_prefix
    help_starving_jobs max_starve sort_queues backfill primetime_prefix nonprimetime_prefix
    backfill_prime prime_exempt_anytime_queues prime_spill resources mom_resources smp_cluster_dist
    preempt_queue_prio preempt_suspend preempt_checkpoint preempt_requeue preemptive_sched
    fairshare_usage_res fairshare_entity fairshare_decay_factor fairshare_decay_time susp_threshold
    preempt_prio preempt_order preempt_sort job_sort_key node_sort_key sort_nodes server_dyn_res
    peer_queue peer_translation node_group_key fairshare_enforce_no_shares strict_ordering
    resource_unset_infinite provision_policy max_job_check preempt_attempts update_comments
    resv_confirm_ignore allow_aoe_calendar strict_fifo load_balancing sync_time
    """)
MOM_CONFIG = words("""
    action alien alien_attach alien_kill alps_client alps_confirm_empty_timeout
    alps_release_wait_time alps_release_jitter alps_release_timeout vnode_per_numa_node
    alps_confirm_switch_timeout attach_allow checkpoint_path clienthost configversion cputmult
    enforce ideal_load jobdir_root kbd_idle logevent max_check_poll max_load max_poll_downtime
    min_check_poll momname nrun_factor port prologalarm sister_join_job_alarm job_launch_delay
    restart_background restart_transmogrify restrict_user restrict_user_exceptions
    restrict_user_maxsysid restricted gen_nodefile_on_sister_mom spool_size suspendsig tmpdir
    vnodedef_additive usecp wallmult reject_root_scripts report_hook_checksums
    """)
CONF_HOSTS = frozenset(
    f"PBS_{name}"
    for name in words("""
    SERVER PRIMARY SECONDARY LEAF_NAME LEAF_ROUTERS COMM_NAME COMM_ROUTERS DATA_SERVICE_HOST
    SERVER_HOST_NAME PUBLIC_HOST_NAME MAIL_HOST_NAME OUTPUT_HOST_NAME SMTP_SERVER_NAME MOM_NODE_NAME
    """)
)
CONF_NUMBERS = frozenset(
    f"PBS_{name}"
    for name in words("""
    START_SERVER START_MOM START_SCHED START_COMM LOCALLOG SYSLOG SYSLOGSEVR BATCH_SERVICE_PORT
    MOM_SERVICE_PORT MANAGER_SERVICE_PORT DATA_SERVICE_PORT USE_COMPRESSION USE_MCAST COMM_THREADS
    COMM_LOG_EVENTS CORE_LIMIT LOG_HIGHRES_TIMESTAMP SCHED_THREADS
    """)
)
#: The queue prefixes of a new ``sched_config``.
PREFIXES = {"dedicated_prefix": "ded", "primetime_prefix": "p_", "nonprimetime_prefix": "np_"}

_VALUES = """
    true false yes no on off none all default workq pbs-default pbs site linux linux_cpuset various
    unknown unlimited pack scatter vscatter excl exclhost shared group ppn ngpus nmics cgswap
    long float size string string_array boolean prime non_prime high low total assigned unused
    sort_priority job_priority queue_priority fairshare_perc fair_share_perc fairshare_factor
    fairshare_tree_usage preempt_priority lowest_load aggressive_provision avoid_provision
    express_queue normal_jobs starving_jobs fairshare queue_softlimits server_softlimits
    min_time_since_start runjob_hook execjob_hook medium offline_vnodes clear_vnodes_upon_recovery
    scheduler_restart_cycle job_start private o_workdir cray_compute cray_login no_cgroups
    after afterok afternotok afterany before beforeok beforenotok beforeany runone
"""
#: In lower case.
WORDS = frozenset(
    word.lower()
    for group in (
        _VALUES.split(),
        FIXED | STOCK_HOOKS | SCHED_CONFIG | CONF_HOSTS,
        PREFIXES.values(),
        EVENTS,
        SHARING,
        attributes.RESOURCES,
        *attributes.STATES.values(),
    )
    for word in group
    if len(word) > 1
)


def is_pbs_word(word: str) -> bool:
    """Return whether a word is one of PBS's values, or the name of an attribute or resource."""
    return word.lower() in WORDS or attributes.type_of(word) is not None
