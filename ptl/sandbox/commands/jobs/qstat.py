"""``qstat``."""

import re
from collections.abc import Iterator

from ptl.lib.core.attributes import USER
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.jobs.actions import expand
from ptl.sandbox.commands.parsing import verify
from ptl.sandbox.commands.showing import render, tables
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester
from ptl.sandbox.model.world import World, allows
from ptl.sandbox.server import status

_USAGE = """usage: \n\
qstat [-f] [-J] [-p] [-t] [-x] [-E] [-F format | -w] [-D delim] [ job_identifier... | destination... ]
qstat [-a|-i|-r|-H|-T] [-J] [-t] [-u user] [-n] [-s] [-G|-M] [-1] [-w]
\t[ job_identifier... | destination... ]
qstat -Q [-f] [-F format] [-D delim] [ destination... ]
qstat -q [-G|-M] [ destination... ]
qstat -B [-f] [-F format] [-D delim] [ server_name... ]
qstat --version"""  # noqa: E501
_TITLES = {"job": ("Job Id", "Jobs"), "queue": ("Queue", "Queue"), "server": ("Server", "Server")}
_STATES = {"i": "EHQTW", "r": "RS", "H": "MFX"}
#: Stands among the options for ``-f -p``, which asks only for what ``-p`` needs.
_NARROW = "fp"
#: Holds those of ``-n`` and ``-s`` whose attribute a later option made ``qstat`` forget.
_FORGOTTEN = "ns"
#: The options that choose the alternative display.
_ALTERNATIVE = set("airHunsq1GMT")


def _may_see(world: World, who: Requester, job: Job) -> bool:
    is_open = world.server["query_other_jobs"] == "True"
    return is_open or who.level > USER or job.owner == who.user


def visible(world: World, who: Requester, *, history: bool) -> Iterator[Job]:
    jobs = world.jobs.values() if history else world.live_jobs()
    return (job for job in jobs if _may_see(world, who, job))


def is_owned(job: Job, users: str) -> bool:
    return allows(users, job.owner, job.attrs["Job_Owner"].partition("@")[2])


def _by_id(world: World, who: Requester, job_id: str, flags: Attrs) -> list[Job]:
    """Return the jobs of an id. Options that select jobs have no effect on these."""
    found = []
    array = world.find_job(re.sub(r"\[\d+\]", "[]", job_id))
    if array and "[]" not in job_id and array.subjobs and not _may_see(world, who, array):
        raise Refusal(Code.PERMISSION)
    for member in expand(world, job_id):
        if (job := world.find_job(member)) is None:
            raise Refusal(Code.UNKNOWN_JOB)
        if (job.parent or job).state == "F" and not flags.keys() & set("xH"):
            raise Refusal(Code.FINISHED)
        if _may_see(world, who, job.parent or job):
            found += [job, *job.subjobs.values()] if "t" in flags else [job]
    return found


def _in_queue(world: World, who: Requester, queue: str, flags: Attrs) -> list[Job]:
    """Return the jobs of a queue, or of all queues, that the options select."""
    if "u" in flags and not verify.is_valid("Mail_Users", "string", flags["u"]):
        raise Refusal(Code.BAD_VALUE)
    if queue:
        world.queue(queue)
    found = []
    states = next((letters for letter, letters in _STATES.items() if letter in flags), "")
    for job in visible(world, who, history=bool(flags.keys() & set("xH"))):
        is_wanted = queue in ("", job.attrs["queue"]) and (job.subjobs or "J" not in flags)
        if is_wanted and ("u" not in flags or is_owned(job, flags["u"])):
            subjobs = list(job.subjobs.values()) * ("t" in flags)
            # Any selection shows an array's subjobs in its place.
            members = subjobs or [job] if queue or flags.keys() & set("irHJu") else [job, *subjobs]
            found += [each for each in members if each.state in (states or each.state)]
    return found


def _explain(call: Call, refusal: Refusal, kind: str, name: str) -> int:
    if refusal.code is Code.FINISHED:
        advice = "use -x or -H to obtain historical job information"
        call.complain(f"qstat: {name} {refusal.text}, {advice}")
    elif refusal.code is Code.UNKNOWN_QUEUE and kind == "job":
        call.complain(f"qstat: {refusal.text} destination {name}")
    else:
        call.complain(f"qstat: {refusal.text} {name}")
    return 0 if refusal.code is Code.NO_HISTORY else refusal.number


def _narrowed(attrs: Attrs, flags: Attrs) -> Attrs:
    if _NARROW not in flags:
        for letter in flags.get(_FORGOTTEN, ""):
            attrs.pop({"n": "exec_host", "s": "comment"}[letter], None)
        return attrs
    starts = ("array_state_count", "Resource_List.")
    return {key: attrs[key] for start in starts for key in attrs if key.startswith(start)}


async def _rows(call: Call, kind: str, name: str, flags: Attrs) -> tables.Rows:
    world = call.world
    async with call.server({"job": 19, "queue": 20, "server": 21}[kind]) as who:
        if kind == "server":
            return {world.host: status.server(world, who.level)}
        if kind == "queue":
            return {
                n: status.queue(world, n, who.level) for n in [name][: len(name)] or world.queues
            }
        if flags.keys() & set("xH") and not world.keeps_history:
            raise Refusal(Code.NO_HISTORY)
        jobs = (_by_id if name[:1].isdigit() else _in_queue)(world, who, name, flags)
        rows = {job.id: status.job(world, job, who.level, listed="t" in flags) for job in jobs}
        # A selection brings all attributes.
        if not name[:1].isdigit() and (name or flags.keys() & set("irHJu")):
            return rows
        return {job_id: _narrowed(attrs, flags) for job_id, attrs in rows.items()}


def _lines(call: Call, kind: str, rows: tables.Rows, flags: Attrs, *, first: bool) -> list[str]:
    """Return what is shown for one operand. Only the first has a table's heading."""
    server, title = call.world.host, _TITLES[kind][0]
    if flags.get("F") == "dsv":
        return [render.delimited(f"{title}: {n}", a, flags.get("D", "|")) for n, a in rows.items()]
    if "q" in flags:
        return tables.queue_limits(server, rows)
    comment = call.world.server.get("comment", "")
    if kind == "job" and flags.keys() & _ALTERNATIVE and not flags.keys() >= {"f", "w"}:
        heading = ["", f"{server}: {render.printable(comment)}", *tables.alternative_heading(flags)]
        return heading * first + tables.alternative(rows, flags)
    if "f" in flags:
        return [render.long_form(f"{title}: {n}", a, wide="w" in flags) for n, a in rows.items()]
    if kind != "job":
        return (tables.servers if kind == "server" else tables.queues)(rows)[2 * (not first) :]
    lines = tables.jobs(rows, wide="w" in flags, percent="p" in flags)
    return [render.printable(comment)] * bool(comment) + lines if first else lines[2:]


def _flags(call: Call) -> tuple[Attrs, list[str]]:
    flags: Attrs = {}
    operands, after_f, is_wrong, is_mixed = [], "", False, False
    for letter, value in call.scan("aBD:EfF:GHiJMnpqQrsTtu:wW:x1", call.args):
        is_alternative = bool(flags.keys() & _ALTERNATIVE)
        other = {"B": "Q", "Q": "B"}.get(letter)
        if other and (other in flags or (is_alternative and "w" not in flags)):
            call.complain("qstat: conflicting options.")
            is_wrong = True
        is_wrong |= letter == "?" or (letter == "D" and flags.get("F") != "dsv")
        after_f += letter * ("f" in flags)
        is_mixed |= letter == "u" and "u" in flags
        # Most options of the alternative display begin the list of attributes anew.
        if letter in tuple("airHu") or (letter in ("n", "s") and "f" in flags):
            flags[_FORGOTTEN] = "".join(flags.keys() & set("ns"))
        if letter in ("f", "n", "s"):
            flags[_FORGOTTEN] = flags.get(_FORGOTTEN, "").replace(letter, "") * (letter != "f")
        if letter == "F" and value.lower() not in ("json", "dsv", "default"):
            is_wrong = True
        elif letter:
            flags[letter] = value.lower() if letter == "F" else value
        if letter in ("n", "s"):
            flags.pop("f", None)
        operands += [value] * (not letter)
    has_format = flags.get("F", "default") != "default"
    conflicts = [
        len(flags.keys() & set("airqH")) > 1,
        flags.keys() >= {"G", "M"},
        has_format and ("f" not in flags or flags.keys() & {*_ALTERNATIVE, "w"}),
        flags.keys() >= {"q", "f"},
        "1" in flags and not flags.keys() & {"n", "s"},
    ]
    complaints = ["qstat: conflicting options." for conflict in conflicts if conflict]
    complaints += ["qstat: option w cannot be used with -F"] * (has_format and "w" in flags)
    if "W" not in flags and (complaints or is_wrong):
        raise Exit(2, "\n".join([*complaints, _USAGE]))
    for letter in flags.keys() & set("GMTW"):
        raise Unmodelled(f"qstat -{letter}")
    # Options that follow -f narrow what it asks the server for.
    is_mixed |= flags.keys() >= {"f", "w"} and bool(set(after_f) & _ALTERNATIVE)
    if "p" in after_f.rpartition("f")[2] and "f" in flags:
        flags[_NARROW] = ""
        is_mixed |= bool(flags.keys() & {"J", "t", *_ALTERNATIVE})
    is_mixed |= "p" in flags and bool(flags.keys() & set("ns"))
    if is_mixed or flags.keys() >= {"q", "B"}:
        raise Unmodelled("qstat with options of two displays")
    return flags, operands


def _name(call: Call, kind: str, operand: str) -> str | None:
    """Return the job or queue that an operand names, or complain."""
    if kind == "server":
        if call.is_unknown_host(operand):
            call.complain("Unknown Host.")
            call.complain(f"qstat: cannot connect to server {call.world.host} (errno=15008)")
            return None
        call.require_own_server(operand)
        return ""
    is_id = kind == "job" and operand.lstrip(" ")[:1].isdigit()
    if (name := call.job_id(operand) if is_id else call.destination(operand)) is None:
        fault = f"illegally formed {'job identifier' if is_id else 'destination'}: {operand}"
        call.complain("qstat: " + (fault if kind == "job" else "illegal 'destination' value"))
    return name


async def qstat(call: Call) -> int:
    flags, operands = _flags(call)
    kind = "server" if "B" in flags else "queue" if flags.keys() & set("Qq") else "job"
    if "E" in flags and kind == "job" and operands:
        ids = [call.job_id(operand) or "" for operand in operands]
        found = [call.world.find_job(each) for each in ids]
        if not all(job and job.state != "F" for job in found):
            raise Unmodelled("qstat -E of anything but jobs that exist")
        operands = sorted(ids, key=lambda each: int(each.partition(".")[0].partition("[")[0]))
        if operands[1:] and "F" in flags:
            raise Unmodelled("qstat -E with -F")
    everything: tables.Rows = {}
    result, first = 0, True
    for operand in operands or [""]:
        if (name := _name(call, kind, operand)) is None:
            result = 255 if kind == "server" else 1
            continue
        try:
            rows = await _rows(call, kind, name, flags)
        except Refusal as refusal:
            result, rows = _explain(call, refusal, kind, name), {}
        # PBS loses what it finds for later operands.
        everything = everything or rows
        if rows and flags.get("F") != "json":
            call.print("\n".join(_lines(call, kind, rows, flags, first=first)))
        # The heading of jobs goes with the first operand, even if that shows nothing.
        first &= kind != "job" and not rows
        if result == Code.PERMISSION.value[0]:
            break
    if flags.get("F") == "json":
        objects = {name: render.members(kind, attrs) for name, attrs in everything.items()}
        call.print(render.document(call.world.host, {_TITLES[kind][1]: objects} if objects else {}))
    return result
