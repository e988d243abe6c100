"""Generates the steps of ``sequences``, whose docstring says how a step is written."""

from hypothesis import strategies as st

USERS = ("pbsuser1", "pbsuser2", "pbsuser4")
EXECUTION, ROUTING = ("workq", "fast", "slow"), ("hub", "gate")
NODES = ("headnode", "headnode-m1", "headnode-m2")


def one(*choices):
    """Choose among texts and strategies. One that is given twice is twice as likely."""
    options = [st.just(each) if isinstance(each, str) else each for each in choices]
    return st.integers(0, len(options) - 1).flatmap(options.__getitem__)


def text(template, *parts):
    """Fill a template. A part is a strategy, or choices between blanks."""
    parts = (st.sampled_from(each.split()) if isinstance(each, str) else each for each in parts)
    return st.builds(template.format, *parts)


def some(strategy, least, most, between=" ", key=str):
    return st.lists(strategy, min_size=least, max_size=most, unique_by=key).map(between.join)


def flag(option):
    """Return what an option sets, so that no command sets it twice. A select may bring a place."""
    option = option.replace("-lplace", "-lselect")
    return option[:5] if option.startswith(("-l", "-W")) else option[:2]


def job(*kinds):
    return text("%{}{}", st.sampled_from(kinds), "0 1 2 3")


QUEUE = st.sampled_from(EXECUTION + ROUTING)
RUNS = st.sampled_from(EXECUTION)
ROUTES = st.sampled_from(ROUTING)
ANYWHERE = one("server", text("queue {}", QUEUE), text("queue {}", RUNS))
WHERE_JOBS_RUN = one("server", text("queue {}", RUNS))
NODE, USER = st.sampled_from(NODES), st.sampled_from(USERS)
TRUTH = "True True False"
ENTITY = (
    "o:PBS_ALL u:PBS_GENERIC u:PBS_GENERIC u:pbsuser1 g:PBS_GENERIC g:tstgrp00 p:PBS_GENERIC p:red"
)
AMOUNT = one(
    text("ncpus={}", "1 2 3"),
    text("mem={}", "512mb 1gb 3gb"),
    text("walltime={}", "1:00:00 5:00:00"),
    text("seats={}", "1 2"),
)
ROUTING_SETTING = one(
    text("set queue {} {}={}", QUEUE, "enabled started", "True False"),
    text("set queue {} from_route_only={}", QUEUE, TRUTH),
    text("set queue {} {}={}", ROUTES, "route_held_jobs route_waiting_jobs", TRUTH),
    text("set queue hub route_destinations{}{}", "= += -=", "fast slow workq gate"),
    text("set {} resources_{}.{}", ANYWHERE, "max default", AMOUNT),
    text("set queue {} resources_{}.{}", QUEUE, "min max", AMOUNT),
    text("set {} default_chunk.{}", WHERE_JOBS_RUN, "ncpus=2 mem=512mb"),
    text("set {} max_array_size={}", ANYWHERE, "2 3"),
    text(
        "set queue {} acl_user_enable={},acl_users{}",
        *(QUEUE, TRUTH, '=pbsuser1 +=pbsuser2 ="-pbsuser1,+" ="pbsuser1@headnode,pbsuser4"'),
    ),
    text("set queue {} acl_group_enable={},acl_groups={}", QUEUE, TRUTH, "tstgrp00 tstgrp02"),
    text("set queue {} acl_host_enable={},acl_hosts={}", QUEUE, TRUTH, NODE),
    text("set server default_queue={}", QUEUE),
)
QUEUED = "max_queued queued_jobs_threshold"
RUN_LIMIT = one(
    text('set {} max_run{}"[{}={}]"', WHERE_JOBS_RUN, "= +=", ENTITY, "0 1 1 2"),
    text('set {} max_run_res.{}"[{}={}]"', WHERE_JOBS_RUN, "ncpus= seats+=", ENTITY, "1 2 3"),
    text("set {} resources_available.{}", WHERE_JOBS_RUN, "ncpus=2 mem=1gb seats=1 seats=2"),
)
LIMIT = one(
    *[RUN_LIMIT] * 3,
    *[text('set {} {}{}"[{}={}]"', ANYWHERE, QUEUED, "= +=", ENTITY, "1 2 3")] * 2,
    text('set {} {}_res.ncpus="[{}={}]"', ANYWHERE, QUEUED, ENTITY, "2 3 4"),
    text('set {} {}_res.mem="[{}={}]"', ANYWHERE, QUEUED, ENTITY, "1gb 2gb"),
    one(
        text("set {} {}={}", WHERE_JOBS_RUN, "max_running max_user_run max_group_run", "1 2"),
        text("set queue {} max_queuable={}", QUEUE, "1 2"),
        text("unset {} {}", ANYWHERE, f"{QUEUED} resources_max max_run"),
    ),
)
NODE_SETTING = one(
    text("set node {} {}", NODE, "state=offline state=free Priority=5 queue=fast"),
    text("set node {} resources_available.{}", NODE, "ncpus=1 ncpus=4 mem=1gb"),
    text("set queue {} Priority={}", RUNS, "10 20 100 150"),
)
SWITCH = one(
    *[text("set server {}={}", "scheduling job_history_enable flatuid", "True False")] * 3,
    text("delete queue {}", QUEUE),
)

CHUNK = text("{}:ncpus={}{}", "1 1 1 2 3", "1 1 2", one("", "", ":mem=1gb", text(":host={}", NODE)))
SELECT = text("-lselect={}", some(CHUNK, 1, 2, "+"))
PLACE = text("-lplace={}", "free pack scatter scatter excl scatter:excl pack:shared")
CHUNKS = one(SELECT, text("{} {}", SELECT, PLACE), text("{} {}", SELECT, PLACE))
LINK = text("{}:{}", "after afterok afterok afternotok afterany", job(*"JJJNNR*"))
DEPEND = text("-Wdepend={}", one(LINK, LINK, some(LINK, 2, 2, ",")))
ARRAY = text("-J{}", "1-2 1-3 0-4:2 1-5 1-3%1")
RESOURCE, PROJECT = text("-l{}", AMOUNT), text("-P{}", "red blue")
START = text("-a{}", "206801010000 206801010000 202001010000")
OTHER = one("-Nother", "-p10", "-Aacct", "-rn", "-Wgroup_list=tstgrp01")
ALTERING = one(RESOURCE, RESOURCE, CHUNKS, PLACE, PROJECT, START, OTHER, text("-h{}", "u n o"))
SUBMITTER = one(*[USER] * 7, text("{}@headnode-m1", USER))

WHO = one(*["owner"] * 5, "root", "root", "pbsoper", USER)
ADMIN = one(*["root"] * 6, "pbsoper", "pbsoper", "owner")
HOLDS = one("", "", "", text("-h{}", "u o s uo"))
VNODES = text("-H({}:ncpus={})", NODE, "1 2")
QALTER = text("{} qalter {} {}", WHO, some(ALTERING, 1, 2, key=flag), job(*"NNNJR*"))
QHOLD = text("{} qhold {} {}", WHO, HOLDS, job(*"NJJ*"))
QRLS = text("{} qrls {} {}", WHO, HOLDS, job(*"HHH*"))
QDEL = text("{} qdel {} {}", WHO, one("", "", "", "-Wforce", "-x"), job(*"JJRNN[*"))
QMOVE = text("{} qmove {} {}", WHO, QUEUE, job(*"NNNNJ*"))
QRUN = text("{} qrun {} {}", ADMIN, one("", VNODES), job(*"NNN[*"))
EXIT = text("owner exit {} {}", "0 0 3", job("R"))


def sequences(setting, option, queue, *favoured):
    """Return sequences that lean to some settings, options and steps, so that those interact."""
    setting = one(*[setting] * 9, ROUTING_SETTING, LIMIT, NODE_SETTING, SWITCH)
    option = one(*[option] * 12, RESOURCE, CHUNKS, DEPEND, ARRAY, PROJECT, START, OTHER, "-h")
    qsub = text("{} qsub {} {}", SUBMITTER, queue, some(option, 0, 2, key=flag))
    qmgr = text("{} qmgr -c '{}'", ADMIN, setting)
    step = one(*[qsub] * 4, qmgr, qmgr, QALTER, QHOLD, QRLS, QDEL, QMOVE, QRUN, EXIT, *favoured)
    opening = text(
        'set queue hub route_destinations="{}"\n'
        'set queue gate route_destinations="{}"\n'
        "set server job_history_enable={}\n{}{}",
        some(st.sampled_from([*EXECUTION, "gate"]), 1, 3, ","),
        some(RUNS, 1, 2, ","),
        TRUTH,
        one("", *[text("set node {} state=offline\n", NODE)] * 2),
        some(setting, 1, 5, "\n"),
    )
    return st.builds(
        lambda opening, first, rest: [opening, *first, *rest],
        opening,
        st.lists(qsub, min_size=2, max_size=2),
        st.lists(step, min_size=7, max_size=10),
    )


ANY_QUEUE = one("", text("-q{}", QUEUE))
#: Each of these steps asks the scheduler for a place, or for a reason why there is none.
CROWD = [text("{} qsub {} {}", USER, one("", "-qfast"), one(CHUNKS, CHUNKS, RESOURCE))] * 25
CASES = one(
    sequences(
        ROUTING_SETTING,
        one(RESOURCE, RESOURCE, "-h", START, ARRAY),
        one("-qhub", "-qhub", "-qgate", ANY_QUEUE),
        *(QMOVE, QRLS, QALTER),
    ),
    sequences(LIMIT, one(RESOURCE, RESOURCE, PROJECT, ARRAY), ANY_QUEUE, QALTER, QMOVE, EXIT),
    sequences(NODE_SETTING, one(CHUNKS, CHUNKS, RESOURCE), ANY_QUEUE, EXIT, EXIT, QALTER),
    sequences(one(NODE_SETTING, RUN_LIMIT), RESOURCE, ANY_QUEUE, EXIT, EXIT, *CROWD),
    sequences(SWITCH, one(DEPEND, DEPEND, DEPEND, "-h", ARRAY), ANY_QUEUE, EXIT, EXIT, QDEL, QRLS),
    sequences(SWITCH, one(ARRAY, ARRAY, DEPEND), ANY_QUEUE, EXIT, EXIT, QDEL, QDEL, QHOLD, QRLS),
)
