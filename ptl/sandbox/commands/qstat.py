"""``qstat``."""

import re
from collections.abc import Iterator

from ptl.lib.core.attributes import USER
from ptl.sandbox.commands import render, tables
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.jobs import JOB_ID, expand
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server import status

_USAGE = """\
usage:
qstat [-f] [-J] [-p] [-t] [-x] [-E] [-F format | -w] [-D delim] [ job_identifier... | destination... ]
qstat [-a|-i|-r|-H|-T] [-J] [-t] [-u user] [-n] [-s] [-G|-M] [-1] [-w]
\t[ job_identifier... | destination... ]
qstat -Q [-f] [-F format] [-D delim] [ destination... ]
qstat -q [-G|-M] [ destination... ]
qstat -B [-f] [-F format] [-D delim] [ server_name... ]
       qstat --version"""  # noqa: E501
_TITLES = {"job": ("Job Id", "Jobs"), "queue": ("Queue", "Queue"), "server": ("Server", "Server")}
_STATES = {"i": "QHW", "r": "RSE", "H": "F"}


def _may_see(world: World, who: Requester, job: Job) -> bool:
    is_open = world.server["query_other_jobs"] == "True"
    return is_open or who.level > USER or job.owner == who.user


def visible(world: World, who: Requester, *, history: bool) -> Iterator[Job]:
    jobs = world.jobs.values() if history else world.live_jobs()
    return (job for job in jobs if _may_see(world, who, job))


def _named(call: Call, who: Requester, name: str, history: bool) -> list[Job]:
    """Return the jobs of an id or of a destination."""
    world = call.world
    if history and not world.keeps_history:
        raise Refusal(Code.NO_HISTORY)
    if not JOB_ID.fullmatch(name):
        queue = name.partition("@")[0]
        if queue:
            world.queue(name)
        return [j for j in visible(world, who, history=history) if queue in ("", j.attrs["queue"])]
    if (job := world.find_job(name)) is None:
        raise Refusal(Code.UNKNOWN_JOB)
    if job.state == "F" and not history:
        raise Refusal(Code.FINISHED)
    return [job] if _may_see(world, who, job) else []


def _wanted(job: Job, flags: Attrs) -> bool:
    if "J" in flags and not (job.parent if "t" in flags else job.subjobs):
        return False
    if "u" in flags and job.owner not in [u.partition("@")[0] for u in values.items(flags["u"])]:
        return False
    return all(job.state in states for letter, states in _STATES.items() if letter in flags)


def _explain(call: Call, refusal: Refusal, kind: str, name: str) -> int:
    name = call.full_id(name) if JOB_ID.fullmatch(name) else name.partition("@")[0]
    if refusal.code is Code.FINISHED:
        advice = "use -x or -H to obtain historical job information"
        call.complain(f"qstat: {name} {refusal.text}, {advice}")
    elif refusal.code is Code.UNKNOWN_QUEUE and kind == "job":
        call.complain(f"qstat: {refusal.text} destination {name}")
    else:
        call.complain(f"qstat: {refusal.text} {name}")
    return 0 if refusal.code is Code.NO_HISTORY else refusal.number


async def _rows(call: Call, kind: str, name: str, flags: Attrs) -> tables.Rows:
    world = call.world
    async with call.server({"job": 19, "queue": 20, "server": 21}[kind]) as who:
        if kind == "server":
            if name and world.layout.find_host(name) != world.host:
                raise Exit(
                    255, f"Unknown Host.\nqstat: cannot connect to server {name} (errno=15008)"
                )
            return {world.host: status.server(world, who.level)}
        if kind == "queue":
            names = [name] if name.partition("@")[0] else world.queues
            return {n.partition("@")[0]: status.queue(world, n, who.level) for n in names}
        jobs = _named(call, who, name, "x" in flags or "H" in flags)
        if "t" in flags:
            jobs = [each for job in jobs for each in (job, *job.subjobs.values())]
        shown = (job for job in jobs if _wanted(job, flags))
        return {job.id: status.job(world, job, who.level, listed="t" in flags) for job in shown}


def _lines(call: Call, kind: str, rows: tables.Rows, flags: Attrs) -> list[str]:
    server = call.world.host
    title, heading = _TITLES[kind]
    form = flags.get("F", "").lower()
    if form == "json":
        objects = {
            name: render.members(kind, render.entries(attrs)) for name, attrs in rows.items()
        }
        return [render.document(server, heading, objects)]
    if form == "dsv":
        return [
            render.delimited(f"{title}: {name}", render.entries(attrs), flags.get("D", "|"))
            for name, attrs in rows.items()
        ]
    if "f" in flags:
        return [render.long_form(f"{title}: {n}", a, wide="w" in flags) for n, a in rows.items()]
    if not rows:
        return []
    if kind == "server":
        return tables.servers(rows)
    if kind == "queue":
        return tables.queue_limits(server, rows) if "q" in flags else tables.queues(rows)
    if flags.keys() & set("airunsH"):
        return tables.alternative(server, rows, flags)
    return tables.jobs(rows, wide="w" in flags, percent="p" in flags)


async def qstat(call: Call) -> int:
    options, operands = call.options("aBD:EfF:GHiJMnpqQrsTtu:wx1", _USAGE)
    flags = dict(options)
    for letter in flags.keys() & set("GMT"):
        raise Unmodelled(f"qstat -{letter}")
    if "F" in flags and ("f" not in flags or flags["F"].lower() not in ("json", "dsv")):
        raise Exit(2, f"qstat: conflicting options.\n{_USAGE}")
    kind = "server" if "B" in flags else "queue" if flags.keys() & set("Qq") else "job"
    rows: tables.Rows = {}
    result = 0
    for name in (each for operand in operands or [""] for each in expand(operand)):
        if not JOB_ID.fullmatch(name) and not re.fullmatch(r"[\w.-]*(@[\w.:-]*)?", name):
            call.complain(f"qstat: illegally formed destination: {name}")
            result = 1
            continue
        try:
            rows |= await _rows(call, kind, name, flags)
        except Refusal as refusal:
            result = _explain(call, refusal, kind, name)
    if lines := _lines(call, kind, rows, flags):
        call.print("\n".join(lines))
    return result
