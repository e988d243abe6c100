"""``qmgr``: its grammar, and every attribute of every kind of object with each operator."""

import re
import shlex

from hypothesis import strategies as st

from differential.comparing import SKIPPED
from differential.topics import command_probes
from differential.topics.command_probes import (
    MANAGER,
    OPERATOR,
    USER,
    VALUES,
    brief,
    changes,
    lines,
    words,
)
from ptl.lib.core.constants import NODE, PBS_OBJ_MAP, QUEUE, RSC, SCHED, SERVER

_LIMITS = {
    "long": "max_running max_user_run max_group_run max_user_run_soft max_group_run_soft",
    "limits": "max_queued max_run max_run_soft queued_jobs_threshold",
    "resource_limits": "max_queued_res max_run_res max_run_res_soft queued_jobs_threshold_res",
    "resources": """max_user_res max_group_res max_user_res_soft max_group_res_soft default_chunk
        resources_available resources_default resources_max resources_assigned""",
}
#: From PBS's definitions of attributes. ``refused`` ones would reconfigure the daemons themselves,
#: so only those who may not set them try.
_ATTRIBUTES = {
    "server": {
        "boolean": """scheduling acl_host_moms_enable acl_resv_host_enable acl_resv_group_enable
            acl_resv_user_enable query_other_jobs node_pack flatuid resv_enable node_group_enable
            eligible_time_enable job_history_enable provision_enable clear_topjob_estimates_enable
            power_provisioning show_hidden_attribs has_runjob_hook""",
        "long": """total_jobs log_events system_cost scheduler_iteration node_fail_requeue
            max_array_size resend_term_delay rpp_retry rpp_highwater pbs_license_min pbs_license_max
            pbs_license_linger_time reserve_retry_time reserve_retry_init max_concurrent_provision
            backfill_depth python_restart_max_hooks python_restart_max_objects rpp_max_pkt_check
            sync_mom_hookfiles_timeout max_job_sequence_id""",
        "duration": """job_history_duration provision_timeout resv_post_processing_time
            job_requeue_timeout python_restart_min_interval""",
        "size": "jobscript_max_size",
        "string": """server_state server_host state_count mail_from comment default_node
            default_qdel_arguments default_qsub_arguments license_count pbs_version""",
        "string_array": "pnames node_group_key restrict_res_to_release_on_suspend",
        "users": "acl_users acl_resv_users acl_resv_groups acl_roots managers operators",
        "hosts": "acl_hosts acl_resv_hosts",
        "queue": "default_queue",
        "formula": "job_sort_formula",
        "refused": """acl_host_enable acl_user_enable mailer require_cred_enable require_cred
            pbs_license_info acl_krb_realm_enable acl_krb_realms acl_krb_submit_realms
            resources_cost cred_renew_enable cred_renew_tool cred_renew_period
            cred_renew_cache_period""",
    },
    "queue run": {
        "boolean": """acl_host_enable acl_user_enable from_route_only require_cred_enable hasnodes
            acl_group_enable alt_router route_held_jobs route_waiting_jobs enabled started""",
        "long": """Priority max_queuable total_jobs max_array_size checkpoint_min rendezvous_retry
            reserved_expedite reserved_sync kill_delay backfill_depth route_retry_time
            route_lifetime""",
        "string": "state_count comment require_cred partition",
        "string_array": "node_group_key route_destinations",
        "users": "acl_users acl_groups",
        "hosts": "acl_hosts",
        "type": "queue_type",
        "resources": "resources_min",
    },
    "node headnode": {
        "boolean": """no_tasks resv_enable no_multinode_jobs provision_enable power_provisioning
            poweroff_eligible""",
        "long": """pcpus Priority max_running max_user_run max_group_run in_multivnode_host
            license_info last_state_change_time last_used_time""",
        "string": """pbs_version ntype jobs resv comment sharing current_aoe maintenance_jobs
            license topology_info current_eoe partition""",
        "string_array": "pnames",
        "state": "state",
        "queue": "queue",
        "resources": "resources_available resources_assigned",
        "refused": "Mom Port vnode_pool",
    },
    "sched": {
        "boolean": """do_not_span_psets only_explicit_psets sched_preempt_enforce_resumption
            preempt_targets_enable throughput_mode scheduling""",
        "long": """scheduler_iteration preempt_queue_prio log_events server_dyn_res_alarm
            attr_update_period""",
        "float": "job_sort_formula_threshold",
        "duration": "sched_cycle_length",
        "string": """job_run_wait opt_backfill_fuzzy comment state preempt_prio preempt_order
            preempt_sort""",
        "formula": "job_sort_formula",
        "refused": "sched_host partition sched_priv sched_log sched_user",
    },
}
_ENTITIES = words("""
    [u:ann=2] [o:PBS_ALL=9] "[u:PBS_GENERIC=1],[g:staff=3]" [p:x=1] [u:ann] [u:ann=] [o:ann=1]
    [u:PBS_ALL=1] [x:ann=1] u:ann=1 [u:ann=x] [u:ann=-1] [u:ann=1],[u:bob=2] "[u:ann=1],[u:ann=2]"
    [u:ann=1 5 "" [u:ann=1.5] [U:ann=1] [u:ann=1][u:bob=2] [u:ann=007]
""")
_VALUES = VALUES | {
    "limits": [*_ENTITIES, '"[u:ann = 4], [ u:bob=1 ]"', "[u:ann = 4]", '[u:"a b"=1]'],
    "users": words("""
        ann@* "bob@*,ann@*" "ann@*,ann@*" ann "-bob@*,+ann@*" ann@headnode "ann@*,ann@headnode" + ""
        "ann,Bob,al" ann@*.org
    """),
    "hosts": words('headnode "b.org,a.org,c.com" "*.org,a.org" "-b,+a" * "a,a" "+,-a" ""'),
    "queue": ["run", "workq", "route", "nosuch", "workq@headnode", '""'],
    "formula": ["ncpus", '"ncpus + 2*walltime"', "nosuch", "ncpus+", "arch", '""'],
    "type": ["Execution", "e", "ROUTE", "r", "executions", "x", '""'],
    "state": words('offline free down "offline,down" "free,offline" Offline busy x ""'),
    "refused": ["1"],
}
_SOME_RESOURCES = {"ncpus": "long", "mem": "size", "walltime": "duration", "arch": "string"}
_SOME_RESOURCES |= {f"h{kind}": kind for kind in VALUES if kind != "duration"}
_SOME_RESOURCES |= {"jlong": "long", "nosuch": "long", "nodect": "long", "locked": "long"}
_PREPARED = [
    *command_probes.RESOURCES,
    "create queue run queue_type=e",
    "create queue route queue_type=r",
    "set node headnode resources_available.ncpus=4,resources_available.mem=8gb",
]

_GRAMMAR = lines("""
    list server comment|l s comment,log_events|list server log_events,mail_from|list server nosuch
    list server resources_default.ncpus|list server resources_default.mem|list server LOG_EVENTS
    print server log_events|p s resources_default|list server headnode log_events|print server
    list server log_events=1|list server log_events,|list server @default|list server default
    LIST server|list SERVER|lists server|list servers|list|list x|x|? |s|e|q|set|set server
    unset server|set server comment|set server comment=|set server comment = a b
    set server comment=a,|set server =a|set server comment=a,mail_from=b
    set server comment=a, mail_from=b|set server comment=a,comment=b
    set server comment=a mail_from=b|set server comment=a,nosuch=1
    set server comment=a,log_events=x|set server log_events=x,max_array_size=y
    set server comment=a;set server mail_from=b|set server comment=a # b
      set  server  comment  =  a  |set server comment=a"b c"d|set server nosuch=1
    set server headnode comment=a|set server comment.x=a|set server resources_max=1
    set server Comment=a|set server resources_max.=1|set server resources_max.1a=1
    set server Priority=1|set server max_run.mem=1|unset server comment=a
    unset server comment,mail_from|unset server nosuch|unset server resources_max
    unset server resources_default|unset server default_chunk|unset server comment mail_from
    create server|delete server|create server x|unset server comment.x
    set server max_run_res=[u:a=1]|list queue|list queue run|list queues run,route
    list queue run, route|list queue nosuch|list queue @default|list queue run@default
    list queue run@headnode|list queue @headnode|list queue run@|list queue run,|list queue 1x
    list queue run queue_type|list queue queue_type|list queue run,nosuch,route|print queue run
    print queue run,route|print queue nosuch|print queue @default|print queue run queue_type
    create queue new|create queue run|create queue|create queue a,b|create queue a.b
    create queue a_b-c|create queue abcdefghijklmno|create queue abcdefghijklmnop
    create queue comment|create queue 1a|create queue new queue_type=e,enabled=t,started=t
    create queue new enabled=t|create queue Run|create queue new enabled=t,queue_type=e
    create queue new queue_type=r,enabled=t|create queue new nosuch=1
    create queue new queue_type=r,route_destinations=run,enabled=t|create queue new queue_type=x
    create queue new queue_type=r,kill_delay=1|create queue new kill_delay=1,route_held_jobs=t
    create queue new priority=x|create queue new priority|create queue new comment=""
    create queue new total_jobs=1|delete queue run|delete queue nosuch|delete queue run,route
    delete queue workq|delete queue|delete queue run comment|set queue run,route comment=a
    set queue @default comment=a|set queue comment=a|set queue nosuch comment=a
    set queue route kill_delay=1|set queue route max_run=[u:a=1]
    set queue route default_chunk.ncpus=1|set queue route enabled=t
    set queue route resources_max.ncpus=1|set queue route max_user_run=1|set queue run scheduling=t
    set queue run max_running=1,max_run=[u:a=1]|set queue RUN comment=a|list node headnode state
    list node nosuch|list node|list node @default state|list node headnode|print node headnode
    print node @default|print node headnode state|set node nosuch comment=a
    set node @default comment=a|set node comment=a|create node headnode|delete node nosuch
    set node headnode comment=a,state=offline|unset node headnode resources_available.ncpus
    unset node headnode resources_available.host|unset node headnode resources_available.vnode
    set node headnode resources_available.host=a|set node headnode resources_available.vnode=a
    list sched|list sched default|list sched log_events|print sched|print sched default
    list sched nosuch|list sched default log_events,state|create sched default|delete sched default
    set sched nosuch comment=a|set sched default comment=a|unset sched default comment
    print sched log_events|list sched @default|list resource|print resource|list resource hlong
    print resource hlong|list resource nosuch
    list resource ncpus,mem,walltime,cput,arch,select,place,nodect,host,vntype,mpiprocs,cpupercent
    list resource hlong type|list resource hlong flag|list resource HLONG
    print resource hlong,jsize|create resource new|create resource hlong|create resource HLONG
    create resource ncpus|create resource|create resource 1a|create resource a.b
    create resource a_b-c|create resource a,b type=long|create resource new type=x
    create resource new type=Long|create resource new nosuch=1|create resource hpm
    create resource new TYPE=long|create resource new type=long,type=size
    create resource new flag=""|set resource hlong type=size|set resource hlong type=string
    set resource jlong flag=q|set resource jlong x=1|set resource nosuch type=long
    set resource ncpus flag=q|set resource jlong flag+=q|set resource type=long
    unset resource hlong flag|unset resource hlong type|unset resource hlong x
    unset resource ncpus flag|delete resource hlong|delete resource nosuch|delete resource ncpus
    delete resource hlong,jlong|list hook nosuch|import queue run a b c
    import hook|import hook h a|export hook h|import hook h a b c d|export hook h a b c d
    import hook nosuch application/x-python default /dev/null
""")
_GRAMMAR += [
    f"create resource new type={kind},flag={flags}"
    for kind in ("long", "string")
    for flags in words("h n f q nh fh hq nfh r i ir rr m mrqnh x")
]
_OPTIONS = [
    *(f"-{flags} -c {text!r}" for flags in "aenz" for text in ("l q run", "l q no", "x", "d q no")),
    *("-x", "-c", "-c ''", "-c 'l q run' headnode", "-c 'l q no' -c 'l q run'", "-z -x", "-ac ''"),
]
_INPUTS = [
    *(
        "l q run; l q route\n",
        "l q no\nl q run\n",
        "l q run\nl q no\n",
        "x\nl q run",
        "l q run # c\n",
    ),
    *(
        "# c\n\n  l q run;\n",
        "l q \\\nrun\n",
        "quit\nl q run\n",
        "s q run comment=a#b\n",
        "x\nquit\n",
    ),
    *("s q run comment='a;b # c'\n", ";;\n", "d q no\n", "s q run comment='a\n", "l q run\r\n", ""),
]


def _sequences(target, key, kind):
    """Yield runs of directives about one attribute. Each run begins with it as it first was."""
    usual, start = _VALUES[kind][0], f"set {target} {key}"
    for user in (OPERATOR,) + (MANAGER,) * (kind != "refused"):
        yield [[user, f"{start} = {usual}"], [user, f"unset {target} {key}"]]
    if kind == "refused":
        return
    yield [
        ["root", f"{start} = {usual}"],
        [USER, f"list {target} {key}"],
        ["root", f"print {target} {key}"],
    ]
    for value in _VALUES[kind]:
        value = value or '""'
        yield [["root", f"{start} {sign} {value}"] for sign in ("=", "-=")]
        yield [["root", f"{start} = {usual}"], ["root", f"{start} += {value}"]]
    # A duration below 0 can crash the server.
    signs = ("+=", "+=", "-=") if kind == "duration" else ("-=", "+=", "+=")
    yield [["root", f"{start} {sign} {usual}"] for sign in signs]


def _keys(kind, name):
    """Yield an attribute, or it with some resources, and the kind of value that that takes."""
    if kind == "resources":
        yield from ((f"{name}.{key}", each) for key, each in _SOME_RESOURCES.items())
    elif kind == "resource_limits":
        yield from ((f"{name}.{key}", "limits") for key in ("ncpus", "mem", "arch", "nosuch"))
    else:
        yield name, kind


def _runs(target):
    """Yield runs for each attribute: all of them for the first two of a type, and then a share."""
    tables = [_ATTRIBUTES[target], *[_LIMITS] * (target in ("server", "queue run"))]
    for kind, names in (pair for table in tables for pair in table.items()):
        for number, name in enumerate(names.split()):
            for key, value_kind in _keys(kind, name):
                runs = list(_sequences(target, key, value_kind))
                if key != name:
                    share = 7 if name == "resources_available" else 61
                    yield from runs[(number + len(key)) % share :: share]
                else:
                    yield from runs if name in _IN_FULL else runs[:3] + runs[3 + number % 7 :: 7]


_IN_FULL = words("""
    flatuid max_array_size job_history_duration jobscript_max_size comment route_destinations state
    acl_users managers acl_hosts default_queue queue job_sort_formula queue_type max_run Priority
    job_sort_formula_threshold
""")
_RUNS = {target: list(_runs(target)) for target in _ATTRIBUTES}


def matrix():
    for target, runs in _RUNS.items():
        yield from ({"of": target, "probes": some} for some in command_probes.batches(runs, 70))
    probes = [[["root", text]] for text in _GRAMMAR]
    probes += [[[user, text]] for text in _GRAMMAR[::5] for user in (USER, OPERATOR)]
    probes += [[["root", shlex.split(text)]] for text in _OPTIONS]
    probes += [[["root", flags, text]] for text in _INPUTS for flags in ([], ["-a"], ["-e"])]
    yield from ({"of": "all", "probes": some} for some in command_probes.batches(probes, 60))


def _joined(target, runs):
    """Return one directive that makes the first change of each run."""
    settings = (run[0][1].removeprefix(f"set {target} ") for run in runs)
    return [["root", f"set {target} {','.join(settings)}"]]


def _cases(target):
    by_root = [run for run in _RUNS[target] if run[0][0] == "root"]
    several = st.lists(st.sampled_from(by_root), min_size=2, max_size=3)
    probe = several.map(lambda runs: _joined(target, runs))
    probe |= several.map(lambda runs: [step for run in runs for step in run])
    return st.fixed_dictionaries(
        {"of": st.just(target), "probes": st.lists(probe, min_size=1, max_size=12)}
    )


CASES = st.one_of(*map(_cases, _ATTRIBUTES))

#: The machine's own CPUs, and what changes while the scheduler is at work.
_VOLATILE = re.compile(r"(?m)(pcpus =|server_state =|(?<!_)state =(?= sched| idle)).*")
#: Some of these requests leave PBS in a state that no status shows, and so no reset undoes.
FRESH = ["private"]
_WATCHED = {
    "server": [(SERVER, None), (SCHED, None)],
    "sched": [(SERVER, None), (SCHED, None)],
    "queue run": [(QUEUE, "run")],
    "node headnode": [(NODE, None)],
    "all": [(kind, None) for kind in (SERVER, SCHED, QUEUE, NODE, RSC)],
}


class _Manager:
    def __init__(self, side, target):
        self.side, self.watched = side, _WATCHED[target]
        self.now = self.first = self._state()
        self.made = side.raw(
            "root", ["qmgr"], "print server\nprint node @default\nprint sched\n"
        ).out

    def _state(self):
        found = []
        for kind, name in self.watched:
            shown = command_probes.status(self.side, kind, name)
            found += [f"{PBS_OBJ_MAP[kind]} {_VOLATILE.sub('~', line)}" for line in shown]
        return found

    def _run(self, steps):
        seen = []
        for user, args, *stdin in steps:
            argv = ["qmgr", *(["-c", args] if isinstance(args, str) else args)]
            done = self.side.run(user, argv, *stdin)
            before, self.now = self.now, self._state()
            done |= {"out": _VOLATILE.sub("~", done["out"]), "changes": changes(before, self.now)}
            seen.append(brief(done))
        return seen

    def _restore(self):
        """Undo a run: remove what it made, and make again what it changed."""
        undo, again = [], []
        for line in changes(self.first, self.now):
            target, _, setting = line[1:].partition(":")
            target = re.sub("(server|sched) .*", r"\1", target)
            key = setting.partition(" = ")[0]
            if line[0] == "+":
                undo.append(f"delete {target}" if key == "id" else f"unset {target} {key}")
            starts = (f"set {target} {key} ", *[f"create {target} "] * (key == "id"))
            again += [made for made in self.made if f"{made} ".startswith(starts)]
        if undo or again:
            self.side.raw("root", ["qmgr"], "".join(f"{line}\n" for line in undo + again))

    def look(self, steps):
        seen = self.side.probe(self._run, steps)
        self.now = self._state() if seen == SKIPPED else self.now
        if any("-=" in step[1] and "queue run" in step[1] for step in steps):
            # A list that has been emptied is still set, though no status shows it.
            self.side.raw("root", ["qmgr"], "delete queue run\ncreate queue run queue_type=e\n")
            self.now = self._state()
        if self.now != self.first:
            self.side.probe(self._restore)
            self.now = self._state()
        return seen


def observe(side, case):
    command_probes.prepare(side, *_PREPARED)
    manager = _Manager(side, case["of"])
    return [manager.look(steps) for steps in case["probes"]]
