"""The commands that act on jobs or switch queues, with their options and operands."""

import re
import shlex

from hypothesis import strategies as st

from differential.comparing import SKIPPED
from differential.topics import command_options, command_probes
from differential.topics.command_probes import (
    MANAGER,
    OPERATOR,
    OTHER,
    USER,
    brief,
    changes,
    job_lines,
    lines,
    status,
    words,
)
from ptl.lib.core.constants import QUEUE

#: How each kind of job is submitted. ``{job}`` is its number, and ``{next}`` another job's.
_KINDS = {"plain": "", "select": "-l select=2:ncpus=1,walltime=60 -h", "array": "-J 1-9:2"}
_IDS = lines("""
    {job}|{job}.headnode|{job}@headnode|{job}.headnode@headnode|{job}.|{job}x|x|''|9999999|{job}[]
    {job}[1]|{job}[2]|{job}[1-5]|{job}[1-5:2]|{job}[1,3]|{job}[11-13]|{job}[5-1]|{job}[
    {job} {next}|x {job}|{job} x|0{job}|1234567890123|{job} {job}|{job}[1] {job}[3]|{job}[1-1]
    {job}[3-99:2]
""")
_COMMANDS = lines("qdel|qhold|qrls|qsig|qrerun|qmsg hi|qmove other|qalter -N new|qorder {next}")
_HOLDS = ["u", "o", "s", "p", "n", "uo", "uos", "uu", "un", "up", "x", "''", "' u'"]
_NAMES = ["qrun", *(command.split()[0] for command in _COMMANDS)]
_LINES = [
    *(f"{name} -h {holds} {{job}}" for name in ("qhold", "qrls", "qalter") for holds in _HOLDS),
    *(f"qdel -W {text} {{job}}" for text in words("force forced 5 x '' suppress_email=2 a=b")),
    *(f"qmove {to} {{job}}" for to in words("workq nosuch '' @headnode other@headnode a@ bare -x")),
    *(f"qrun -H {to} {{job}}" for to in words("'' no (no) (headnode:ncpus=x) (headnode:no=1)")),
    *(f"{name} {rest}" for name in _NAMES for rest in ("", "-y {job}")),
]
_LINES += lines("""
    qdel -x {job}|qdel {job} -W force|qdel -W|qrerun -W force {job}|qrerun -W x {job}|qalter {job}
    qalter -N|qalter -J 1-2 {job}|qalter -q other {job}|qalter -p x 9999999|qorder {job}|qmsg {job}
    qorder {job} {next} {next}|qorder {job} {job}|qmove other|qsig -s x {job}|qsig -s suspend {job}
    qmsg -O -E hi {job}|qrun x|qrun 9999999|qhold -h x 9999999|qhold -h x x|qhold -- {job}
    qhold 9999999 {job}|qalter -lncpus=x x|qalter -W nosuch=1 9999999
""")
_QUEUES = [
    "",
    "other",
    "nosuch",
    "other workq",
    "nosuch other",
    "@headnode",
    "''",
    "other@headnode",
]
_QUEUES += ["bare", "-x", "a@", "q" * 16, "a.b"]
_SWITCHES = [
    f"{name} {to}" for name in ("qenable", "qdisable", "qstart", "qstop") for to in _QUEUES
]


_AS_AT_FIRST = """
set queue workq,other enabled=t
set queue workq started=t
unset queue other,bare started
unset queue bare enabled
"""


def _alter(args):
    return f"qalter {shlex.join(args)} {{job}}"


def matrix():
    probes = [[USER, "plain", _alter(args)] for args in command_options.OPTIONS[::2]]
    probes += [[OPERATOR, "select", _alter(args)] for args in command_options.OPTIONS[::5]]
    probes += [
        [MANAGER, "plain", _alter(["-W", text])] for text in command_options.ATTRIBUTE_LISTS[::2]
    ]
    kinds = ("plain", "array")
    pairs = [(name, ids) for name in _COMMANDS for ids in _IDS]
    # ``qsig`` of a range of subjobs that don't run is never answered.
    texts = [f"{name} {ids}" for name, ids in pairs if name != "qsig" or "-" not in ids]
    probes += [[USER, kind, text] for text in texts for kind in kinds[: 1 + ("[" in text)]]
    probes += [[user, "select", line] for line in _LINES for user in (USER, OPERATOR)]
    probes += [[OTHER, "plain", f"{name} {{job}}"] for name in _COMMANDS]
    probes += [[user, "plain", line] for line in _SWITCHES for user in (USER, OPERATOR)]
    return command_probes.batches(probes, 150)


_SEVERAL = command_probes.combined(command_options.ORDINARY * 100 + command_options.OPTIONS, 4)
_PROBE = st.tuples(
    st.sampled_from([USER, MANAGER]), st.sampled_from(["plain", "select"]), _SEVERAL.map(_alter)
)
CASES = st.lists(_PROBE.map(list), min_size=1, max_size=10)


def _state(side, job_id, text):
    if text.startswith(("qen", "qdis", "qst")):
        return [line for line in status(side, QUEUE) if re.search(":(enabled|started)", line)]
    return job_lines(side, job_id)


def _look(side, job_id, user, text):
    number = re.match(r"\d+", job_id)[0]
    before = _state(side, job_id, text)
    done = side.raw(user, shlex.split(text.replace("{job}", number).replace("{next}", side.job(0))))
    err = done.stderr.decode(errors="replace").replace("9999999", "UNKNOWN")
    for name, each in (("N", number), ("NEXT", side.job(0))):
        err = re.sub(rf"(?<=[ :])(0?){each}(?=$|[\[.x@])", rf"\g<1>{name}", err)
    seen = {"rc": done.rc, "out": done.stdout.decode(), "err": side.mask(err)}
    after = _state(side, job_id, text)
    return brief(seen | {"changes": changes(before, after) if after else "gone"})


def observe(side, case):
    queues = "create queue other queue_type=e,enabled=t", "create queue bare"
    command_probes.prepare(side, *command_probes.RESOURCES, *queues)
    side.raw(USER, ["qsub", "-f"], "true\n")
    seen, untouched = [], {}
    for user, kind, text in case:
        if kind not in untouched:
            untouched[kind] = side.raw(USER, ["qsub", "-f", *_KINDS[kind].split()], "true\n").out[0]
        seen.append(side.probe(_look, side, untouched[kind], user, text))
        if seen[-1] == SKIPPED or "changes" in seen[-1] or "rc" not in seen[-1]:
            del untouched[kind]
        if text.startswith(("qen", "qdis", "qst")):
            side.raw("root", ["qmgr"], _AS_AT_FIRST)
    return seen
