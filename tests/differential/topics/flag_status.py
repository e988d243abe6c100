"""``qstat``, ``qselect`` and ``pbsnodes``: their options, on a cluster with jobs in each state."""

import re
import shlex

from hypothesis import strategies as st

from differential.topics import command_probes
from differential.topics.command_probes import OTHER, USER, brief, lines

MOMS = 2
_PREPARED = [
    *command_probes.RESOURCES,
    "set server job_history_enable=true,default_qsub_arguments=-koe",
    "set node @default resources_available.ncpus=4,resources_available.mem=5000mb",
    "set node headnode-m1 state=offline,comment='a|b, c',resources_available.hfloat=1.5,priority=2",
    "create queue a_long_queue_nm queue_type=e,enabled=t,comment=12,resources_max.mem=20000gb",
    "set queue a_long_queue_nm resources_max.walltime=100:00:00,resources_max.nodect=12345",
    "set queue a_long_queue_nm max_run='[u:ann=3],[o:PBS_ALL=9]',max_run_res.ncpus=[u:ann=2]",
    "create queue bare",
]
#: Job 0 runs, 1 has finished, 2 is held, 3 waits, 4 is an array with a subjob deleted, 5 is queued.
_JOBS = [
    (USER, "-l select=2:ncpus=1:mem=1gb -l walltime=100:00:00 -N a_very_long_job_name -A 12"),
    (USER, "-N done -p -5"),
    (OTHER, "-h -l mem=123456kb,cput=90,jstring=true,jfloat=2.50 -P 1e3 -r n -v 'A=1.0,B=x\\,y'"),
    (USER, "-a 210001021504 -q a_long_queue_nm -p 7 -N exactly_16_chars -l ncpus=0,mem=3kw"),
    (OTHER, "-J 1-6:2 -l ncpus=1234 -N 007"),
    (USER, "-l select=1:hstring=x -A 'a|b\\c' -c n"),
]
_QSTAT = lines("""
    -a|-i|-r|-H|-n|-s|-1|-w|-f|-x|-t|-J|-p|-E|-q|-Q|-B|-G|-M|-T|-u pbsuser1|-u pbsuser2@headnode,x
    -F json|-F dsv|-D ,|-f -F JSON|-f -F dsv -D ::|-F x|-u ''|-W a|-y|-n -1|-f -w|-F default|-u
""")
_OPERANDS = lines("""
    {0}|{1}|{2}.headnode|{3}@headnode|{4}[]|{4}[1]|{4}[3]|{4}[2]|{4}[1-5:2]|{4}[1,3]|{4}[1-3]|{4}
    {5}[]|{5} {2}|{2} {2}|9999999|9999999 {2}|{2} 9999999|{2}.|{2}x|1234567890123|workq|nosuch
    @headnode|@|''|a_long_queue_nm@headnode|workq bare|bare {2}|abcdefghijklmnop|'a b'|_a|headnode
    0{2}|{2}.HEADNODE
""")
_QSELECT = lines("""
    -a 210001021504|-a .lt.210001021505|-a .gt.210001021504|-a x|-A 12|-A x|-A ''|-c n|-c .ne.u
    -c x|-h u|-h n|-h .ne.n|-h uo|-h x|-h .gt.n|-H|-J|-T|-x|-N 007|-N 'a b'|-N ''|-p 7|-p .ge.0
    -p .lt.-1|-p x|-p .xx.0|-p 5000|-P '[1]'|-P 1e3|-q workq|-q nosuch|-q @headnode
    -q a_long_queue_nm@headnode|-q ''|-q 'a b'|-r y|-r n|-r x|-r no|-s Q|-s HW|-s R|-s F|-s X|-s B
    -s .ne.Q|-s q|-s ''|-u pbsuser1|-u pbsuser2@headnode|-u pbsuser1,pbsuser2|-u nosuch|-u ''
    -u 'a b'|-l ncpus.eq.1|-l ncpus.gt.1|-l mem.le.1gb|-l mem.ne.2gb|-l ncpus=1|-l ncpus.xx.1
    -l ncpus.eq.|-l ncpus.eq.x|-l nosuch.eq.1|-l ncpus.ge.1,mem.ge.1|-l ncpus.ge.1,
    -l jstring.eq.true|-l jstring.gt.a|-l jfloat.eq.2.5|-l ''|-l walltime.gt.60|-l place.eq.pack
    -l jlong.eq.x|-t c.lt.210001010000|-t s.gt.200001010000|-t x|-t a210001021504
    -t e.lt.210001010000|-t q.ge.x|-t m.ne.210001010000|-t g.eq.0101|-y|word|-s
""")
_PBSNODES = lines("-a|-v|-S|-j|-L|-H|-l|-q|-F json|-F dsv|-D ,|-F x|-s headnode|-y")
_MARKS = lines("-o|-r|-c|-C note|-C ''|-o -C note|-C note -r|-o -r|-v -o|-c -C note|-q -o|-d")
_HOSTS = ["", "headnode", "headnode-m1 headnode", "nosuch", "headnode nosuch", "''"]


def matrix():
    probes = [f"qstat {one} {other}" for n, one in enumerate(["", *_QSTAT]) for other in _QSTAT[n:]]
    styles = ("", "-xt", "-f", "-Q", "-q", "-E", "-Jr", "-f -F json")
    probes += [f"qstat {style} {operand}" for style in styles for operand in _OPERANDS]
    servers = ("@", "nosuch headnode", "headnode nosuch")
    probes += [f"qstat {style} {names}" for style in ("-B", "-Bf -F json") for names in servers]
    probes += [f"qselect {one} {other}" for one in ("", "-xT") for other in _QSELECT]
    pairs = [f"{one} {other}" for n, one in enumerate(["", *_PBSNODES]) for other in _PBSNODES[n:]]
    probes += [f"pbsnodes {pair} {hosts}" for pair in pairs for hosts in _HOSTS[:2]]
    styles = ("", "-v", "-H", "-S", "-Sj", "-F json", "-aSj", "-aSjL", "-aS -F json", "-aSj -F dsv")
    probes += [f"pbsnodes {style} {hosts}" for style in styles for hosts in _HOSTS]
    cases = command_probes.batches([[USER, text] for text in probes], 150)
    marks = [f"pbsnodes {mark} {hosts}" for mark in _MARKS for hosts in _HOSTS]
    cases += [[[user, text] for text in marks for user in ("root", USER)]]
    closed = ["root", "qmgr -c 'set server query_other_jobs=f,comment=hi'"]
    return [*cases, [closed, *([USER, text] for text in probes[::7])]]


def _lines(command, options, operands):
    parts = st.lists(st.sampled_from(options), min_size=2, max_size=4), st.sampled_from(operands)
    return st.builds(lambda some, last: " ".join([command, *some, last]), *parts)


_LINE = st.one_of(
    _lines("qstat", _QSTAT, [""] * 20 + _OPERANDS),
    _lines("qselect", _QSELECT, [""]),
    _lines("pbsnodes", _PBSNODES, _HOSTS),
)
CASES = st.lists(
    st.tuples(st.sampled_from(["root", USER]), _LINE).map(list), min_size=60, max_size=100
)

#: Process ids, usage and the machine's CPUs. Paths are longer in a sandbox, and so wrap elsewhere.
_MASKS = {
    r"\d\.\d+e\+15": "EPOCH",
    r'("(session_id|pcpus)":\t|pcpus ?= ?|session_id=)\d+': r"\1N",
    r'"resources_used":\t\{[^}]*\}': "USED",
    r"(?<=a_very_lo\* ) *\d+|(?<=a_very_long_jo\* ) *\d+": "PID",
    r"(?<=R )( 00:00|  -- |00:00)": "TIME",
}


def _look(side, user, text):
    argv = shlex.split(text.format(*map(side.job, range(len(_JOBS)))))
    done = side.raw(user, argv)
    seen = {"rc": done.rc}
    for key, data in (("out", done.stdout), ("err", done.stderr)):
        text = re.sub(
            r"(?m)^    (Variable_List|\w+_Path|jobdir) = .*(\n\t.*)*",
            lambda found: found[0].replace("\n\t", ""),
            data.decode(),
        )
        for pattern, mask in _MASKS.items():
            text = re.sub(pattern, mask, text)
        seen[key] = side.mask(text)
    if argv[0] == "pbsnodes" and re.search(r" -[orcCd]\b", " ".join(argv)):
        seen["nodes"] = side.run("root", ["qmgr", "-c", "list node @default state,comment"])["out"]
    return brief(seen)


def observe(side, case):
    command_probes.prepare(side, *_PREPARED)
    for user, options in _JOBS:
        side.raw(
            user,
            [
                "qsub",
                "-f",
                *shlex.split(options),
            ],
            "sleep 100000\n",
        )
    side.raw(
        "root",
        [
            "qrun",
            "-H",
            "(headnode:ncpus=1:mem=1048576kb)+(headnode:ncpus=1:mem=1048576kb)",
            side.job(0),
        ],
    )
    side.raw("root", ["qdel", side.job(1)])
    side.raw("root", ["qdel", f"{side.job(4)}[3]"])
    side.settle()
    return [side.probe(_look, side, user, text) for user, text in case]


FRESH = ["private", "sandbox"]
