"""The fixed cases of ``sequences``: what the generator can't reach, or seldom does."""

HISTORY = "set server job_history_enable=True\n"
ONE_CPU = """\
set node headnode resources_available.ncpus=1
set node headnode-m1,headnode-m2 state=offline
"""
CASES = {
    "no destination accepts the job": [
        HISTORY + "set queue fast resources_max.ncpus=1",
        "pbsuser1 qsub -qhub -lncpus=2",
        "pbsuser1 qsub -qhub -lncpus=2 -",
        "pbsuser1 qsub -qhub -lncpus=2 -h",
        "owner qrls %H0",
    ],
    "routing is tried again only after route_retry_time": [
        "set queue fast enabled=False\nset queue gate route_retry_time=2,route_destinations=fast",
        "pbsuser1 qsub -qhub",
        "pbsuser1 qsub -qgate",
        "root qmgr -c 'set queue fast enabled=True'",
        "owner await R %*1",
    ],
    "held and waiting jobs are routed if their queue says so": [
        "",
        "pbsuser1 qsub -qhub -h",
        "pbsuser1 qsub -qhub -a206801010000",
        "root qmgr -c 'set queue hub route_held_jobs=True'",
        "root qmgr -c 'set queue hub route_waiting_jobs=True'",
    ],
    "limits are set while jobs are queued": [
        ONE_CPU,
        "pbsuser1 qsub -J1-2",
        "pbsuser1 qsub -h -Pred",
        "root qmgr -c 'set server max_queued=\"[u:PBS_GENERIC=3],[p:red=1]\"'",
        "owner qalter -Pblue %H0",
        "pbsuser2 qsub -Pred",
        "pbsuser1 qsub",
        "pbsuser1 qsub",
    ],
    "an aborted job takes its dependents with it": [
        HISTORY,
        "pbsuser1 qsub",
        "pbsuser1 qsub -Wdepend=afterok:%*0",
        "pbsuser1 qsub -Wdepend=afterany:%*1",
        "owner qdel %R0",
    ],
    "an array takes its last subjob's status": [
        HISTORY + ONE_CPU,
        "pbsuser1 qsub -J1-2",
        "owner exit 3 %R0",
        "owner exit 0 %R0",
    ],
    "in the history, an array has the status of its highest subjob": [
        HISTORY,
        "pbsuser1 qsub -J1-2",
        "owner exit 3 %R1",
        "owner exit 0 %R0",
    ],
    "the scheduler leaves a preempted subjob's comment alone": [
        "set queue workq Priority=150",
        "pbsuser4 qsub -qfast -J1-2 -lselect=1:ncpus=2",
        "pbsuser2 qsub -J1-3",
    ],
    "a listing's queued subjobs lack the comment that it leaves on their array": [
        "set server scheduling=False",
        "pbsuser1 qsub -J1-3 -h",
        "owner qdel %[0",
        "owner qrls %H0",
        "pbsuser1 qsub",
    ],
    "a job that was given a select is moved": [
        "set queue workq started=False",
        "pbsuser1 qsub -lmem=1gb",
        "pbsuser1 qsub -lncpus=1",
        "owner qalter -lselect=2:ncpus=2 %N0",
        "owner qmove workq %N0",
        "owner qalter -lselect=2:ncpus=2 %N1",
        "owner qmove workq %N1",
    ],
    "a host has a part of a packed job's chunk": [
        "",
        "pbsuser1 qsub",
        "pbsuser1 qsub -lselect=1:ncpus=2+1:ncpus=1 -lplace=pack",
        "pbsuser1 qsub -lselect=1:ncpus=1+1:ncpus=2 -lplace=pack",
        "pbsuser1 qsub -lselect=2:ncpus=1:mem=1gb -lplace=pack",
        "pbsuser1 qsub -lselect=2:ncpus=1 -lplace=pack",
        "pbsuser1 qsub -lselect=1:ncpus=1:mem=3gb+1:ncpus=0:mem=3gb -lplace=pack",
    ],
    "jobs keep their CPUs when preempting them would not help": [
        "set node headnode-m1,headnode-m2 state=offline",
        "pbsuser1 qsub -J1-2",
        "pbsuser1 qsub -lselect=3:ncpus=1",
        "root qrun %N0",
    ],
    "a job behind an express array's last subjob is given no reason": [
        "set queue workq Priority=150\n" + ONE_CPU,
        "pbsuser2 qsub -J1-2",
        "pbsuser1 qsub",
        "owner exit 0 %R0",
    ],
    "an express job preempts to get under a limit": [
        'set queue fast Priority=150\nset server max_run="[o:PBS_ALL=1]"',
        "pbsuser1 qsub",
        "pbsuser2 qsub -qfast",
    ],
    "a suspended job is deaf to TERM, and is killed": [
        HISTORY + "set queue workq kill_delay=1",
        "pbsuser1 qsub",
        "root qsig -s suspend %R0",
        "owner qdel %S0",
    ],
    "a resumed job takes no other number on its MoM": [
        "set node headnode resources_available.ncpus=3",
        "pbsuser1 qsub -lhost=headnode",
        "root qsig -s suspend %R0",
        "pbsuser1 qsub -lhost=headnode",
        "root qsig -s resume %S0",
        "pbsuser1 qsub -lhost=headnode",
    ],
    "qrun preempts nothing while only express jobs run": [
        "set queue fast Priority=150\n" + ONE_CPU,
        "pbsuser2 qsub -qfast",
        "pbsuser1 qsub",
        "root qrun %N0",
    ],
    "a vnode forgets the job on a CPU that is taken away": [
        "set node headnode-m1,headnode-m2 state=offline",
        *["pbsuser1 qsub"] * 3,
        "root qmgr -c 'set node headnode resources_available.ncpus=1'",
        "owner qdel %R0",
    ],
    "an altered job that has taken in a default_chunk is moved": [
        "set queue workq started=False,default_chunk.mem=512mb",
        "pbsuser1 qsub -lncpus=1",
        "owner qalter -lplace=free %N0",
        "owner qmove fast %N0",
    ],
    "a job leaves a default_chunk behind": [
        "set queue slow started=False,default_chunk.mem=512mb",
        "pbsuser1 qsub -qslow -lncpus=1",
        "owner qmove fast %N0",
    ],
    "a default_chunk comes after the job": [
        "set server scheduling=False",
        "pbsuser1 qsub -lselect=1:ncpus=9:mem=1gb+1:ncpus=1",
        "root qmgr -c 'set server default_chunk.mem=512mb,scheduling=True'",
    ],
    "an altered select meets the limits as it is written": [
        "set server scheduling=False,resources_max.mem=1gb,resources_max.ncpus=2",
        *["pbsuser1 qsub"] * 3,
        "root qmgr -c 'set server default_chunk.mem=512mb'",
        "owner qalter -lselect=1:ncpus=1+1:ncpus=1:mem=1gb %*0",
        "owner qalter -lselect=1:ncpus=2+1:mem=1mb %*1",
        "owner qalter -lselect=ncpus=3 %*2",
    ],
    "qrun gives an exclusive job more CPUs than the vnode has": [
        "set server scheduling=False",
        "pbsuser1 qsub -lselect=1:ncpus=1 -lplace=excl",
        "root qrun -H(headnode-m1:ncpus=2) %N0",
    ],
    "a vnode that qrun has overfilled is given more CPUs": [
        "set server scheduling=False",
        "pbsuser1 qsub",
        "root qrun -H(headnode-m1:ncpus=2) %N0",
        "root qmgr -c 'set node headnode-m1 resources_available.ncpus=4'",
    ],
    "an exclusive job's chunks follow the vnodes' priority": [
        "set node headnode-m2 Priority=5",
        "pbsuser1 qsub -lselect=3:ncpus=1 -lplace=excl",
    ],
    "a job that a limit keeps in a routing queue is refused a hold": [
        'set queue fast max_queued="[o:PBS_ALL=1]"',
        *["pbsuser1 qsub -qhub"] * 2,
        "owner qalter -ho %N0",
    ],
    "an array's last subjob is deleted by force, after one has failed": [
        HISTORY,
        "pbsuser1 qsub -J1-2",
        "owner exit 3 %R0",
        "root qdel -Wforce %R0",
    ],
    "a job's start frees the express job that preempts it": [
        "set queue fast Priority=150\n" + ONE_CPU,
        "pbsuser1 qsub -qfast",
        "pbsuser1 qsub",
        "pbsuser2 qsub -qfast -Wdepend=after:%J1",
        "owner exit 0 %R0",
    ],
    "three tenths of a resource are asked for, one by one": [
        'create resource part type=float,flag=q\nset server max_run_res.part="[o:PBS_ALL=0.3]"',
        *["pbsuser1 qsub -lpart=0.1"] * 3,
    ],
    "qrun of a subjob would preempt its sibling": [
        ONE_CPU,
        "pbsuser1 qsub -J1-2",
        "root qrun %[1",
    ],
    "a suspended job's queue is given another vnode": [
        "set queue fast Priority=150\n" + ONE_CPU,
        "pbsuser1 qsub",
        "pbsuser2 qsub -qfast",
        "root qmgr -c 'set node headnode-m1 queue=workq'",
        "pbsuser1 qsub",
    ],
    "output goes back to the host that a script came from": [
        HISTORY,
        "pbsuser1@headnode-m1 qsub -kn -",
        "owner exit 0 %R0",
    ],
    "a dependency is refused among others that are met": [
        HISTORY,
        *["pbsuser1 qsub"] * 2,
        "owner exit 0 %*0",
        "pbsuser1 qsub -qhub -h -Wdepend=afternotok:%*0,after:%*0:%*1",
        "pbsoper qmove slow %*2",
        "pbsuser1 qsub -Wdepend=after:%*0:%*1,afterok:%*0,afternotok:%*0",
    ],
    "a job comes from another host": [
        "set server flatuid=False,max_array_size=2",
        "pbsuser1@headnode-m1 qsub -J1-3",
        "pbsuser1@headnode-m1 qsub -h",
        "pbsuser1 qsub -h",
        "pbsuser1@headnode-m1 qrls %*1",
        "pbsuser1@headnode-m1 qdel %*0",
    ],
}
HOOKS = [
    ("runjob", "e.reject('not here')"),
    ("execjob_begin", "e.reject('not here')"),
    ("execjob_begin", "e.job.delete(); e.reject('never')"),
    ("execjob_begin", "e.job.rerun(); e.reject()"),
    ("execjob_begin", "1 / 0"),
    ("execjob_prologue", "e.reject('not here')"),
]


def matrix():
    yield from CASES.values()
    for event, code in HOOKS:
        yield [
            HISTORY + "set server scheduling=False",
            f'root hook {event} "{code}"',
            *["pbsuser1 qsub -qfast"] * 2,
            "root qrun %*0",
            "root qrun -H(headnode:ncpus=1) %*1",
            # A hook that deletes a job leaves PBS's state_count of its queue wrong for good.
            "root qmgr -c 'delete queue fast'",
        ]
