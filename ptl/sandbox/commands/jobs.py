"""The commands that act on each of a list of jobs."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from ptl.lib.core.attributes import OPERATOR
from ptl.sandbox.commands import jobflags
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model import select
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester
from ptl.sandbox.mom.files import JobFiles
from ptl.sandbox.sched import cycle
from ptl.sandbox.server import control, runs

JOB_ID = re.compile(r"\d+(\[[\d,:-]*\])?(\.[\w.:-]+)?(@[\w.:-]+)?")

_USAGES = {
    "qdel": "usage:\n\tqdel [-W force|suppress_email=X] [-x] job_identifier...\n\tqdel --version",
    "qalter": """\
usage: qalter [-a date_time] [-A account_string] [-c interval] [-e path]
\t[-h hold_list] [-j y|n] [-k keep] [-l resource_list]
\t[-m mail_options] [-M user_list] [-N jobname] [-o path] [-p priority]
\t[-R o|e|oe] [-r y|n] [-S path] [-u user_list] [-W dependency_list]
\t[-P project_name] job_identifier...
       qalter --version""",
    "qrun": """\
Usage: qrun [-a] [-H vnode_specification ] job_identifier_list
       qrun [-a] [-H - ] job_identifier_list
       qrun --version""",
}
_SYNOPSES = {
    "qhold": "[-h hold_list] job_identifier...",
    "qrls": "[-h hold_list] job_identifier...",
    "qsig": "[-s signal] job_identifier...",
    "qmove": "destination job_identifier...",
    "qrerun": "[-W force] job_identifier...",
    "qmsg": "[-O] [-E] message_string job_identifier...",
    "qorder": "job_identifier job_identifier",
}
_USAGES |= {n: f"usage: {n} {text}\n       {n} --version" for n, text in _SYNOPSES.items()}

Action = Callable[[Requester, Job], Awaitable[None] | None]


def _parse(call: Call, letters: str, fewest: int = 1) -> tuple[list[tuple[str, str]], list[str]]:
    options, operands = call.options(letters, _USAGES[call.name])
    if len(operands) < fewest:
        raise Exit(2, _USAGES[call.name])
    return options, operands


def expand(job_id: str) -> list[str]:
    """Return the subjobs of an id such as ``7[1-5:2,9]``, or else the id itself."""
    match = re.fullmatch(r"(\d+)\[(\d+[,-][\d,:-]*)\](.*)", job_id)
    if not match:
        return [job_id]
    indices: list[int] = []
    for span in re.finditer(r"(\d+)(?:-(\d+)(?::(\d+))?)?", match[2]):
        first, last = int(span[1]), int(span[2] or span[1])
        indices += range(first, last + 1, int(span[3] or 1) or 1)[:100_000]
    return [f"{match[1]}[{index}]{match[3]}" for index in indices]


async def _each(
    call: Call,
    request: int,
    ids: list[str],
    act: Action,
    *,
    history: bool = False,
    lock: bool = True,
) -> int:
    status = 0
    for job_id in (each for named in ids for each in expand(named)):
        if not JOB_ID.fullmatch(job_id):
            call.complain(f"{call.name}: illegally formed job identifier: {job_id}")
            status = 1
            continue
        try:
            async with call.server(request, lock=lock) as who:
                if waiting := act(who, control.find(call.world, who, job_id, history=history)):
                    await waiting
        except Refusal as refusal:
            bare = refusal.code is Code.FINISHED and call.name != "qdel"
            call.complain(f"{call.name}: {refusal.text}" + f" {call.full_id(job_id)}" * (not bare))
            status = refusal.number
    return status


async def qdel(call: Call) -> int:
    options, ids = _parse(call, "W:x")
    force = any(letter == "W" and "force" in value for letter, value in options)
    history = "x" in dict(options)
    delete = partial(control.delete, call.world, force=force, history=history)
    return await _each(call, 100, ids, delete, history=history)


async def qalter(call: Call) -> int:
    options, ids = _parse(call, "a:A:c:e:h:j:k:l:m:M:N:o:p:P:r:R:S:u:W:")
    attrs: Attrs = {}
    for letter, value in options:
        attrs |= jobflags.attributes(call, letter, value, _USAGES["qalter"])
    return await _each(call, 11, ids, partial(control.alter, call.world, asked=attrs))


async def qhold(call: Call) -> int:
    """``qhold`` and ``qrls``."""
    options, ids = _parse(call, "h:")
    holds = dict(options).get("h", "u")
    jobflags.attributes(call, "h", holds, _USAGES[call.name])
    release = call.name == "qrls"
    hold = partial(control.hold, call.world, holds=holds, release=release)
    return await _each(call, 13 if release else 7, ids, hold)


async def qsig(call: Call) -> int:
    options, ids = _parse(call, "s:")
    name = dict(options).get("s", "SIGTERM")
    return await _each(call, 18, ids, partial(control.send_signal, call.world, name=name))


async def qmove(call: Call) -> int:
    _, (queue, *ids) = _parse(call, "", 2)
    return await _each(call, 12, ids, partial(control.move, call.world, destination=queue))


async def qrerun(call: Call) -> int:
    options, ids = _parse(call, "W:")
    if dict(options).get("W", "force") != "force":
        raise Exit(2, _USAGES["qrerun"])
    return await _each(call, 14, ids, partial(control.rerun, call.world, force=bool(options)))


async def qrun(call: Call) -> int:
    options, ids = _parse(call, "aH:")
    where = dict(options).get("H")
    if where == "-":
        raise Unmodelled("qrun -H -")
    world = call.world

    async def run(who: Requester, job: Job) -> None:
        who.require(OPERATOR)
        control.require_queued(job)
        if where:
            async with world.lock:
                control.require_queued(job)
                await runs.start(world, job, select.parse_exec_vnode(world, where), who)
        else:
            await cycle.run_job(world, job)
        if where and (started := job.run) and "a" not in dict(options):
            await started.answered.wait()
            if started.objection:
                raise Refusal(Code.HOOK, text=started.objection)

    return 2 if await _each(call, 15, ids, run, lock=False) else 0


async def qmsg(call: Call) -> int:
    options, (message, *ids) = _parse(call, "OE", 2)

    def write(_: Requester, job: Job) -> None:
        if not job.run or job.state != "R":
            raise Refusal(Code.BAD_STATE)
        for letter in dict(options) or "E":
            JobFiles(call.world, job, job.run).add_line(message, letter.lower())

    return await _each(call, 10, ids, write)


async def qorder(call: Call) -> int:
    _, ids = _parse(call, "", 2)
    try:
        async with call.server(50) as who:
            one, other = (control.find(call.world, who, job_id) for job_id in ids[:2])
            if one.run or other.run:
                raise Refusal(Code.BAD_STATE)
            if one.attrs["queue"] != other.attrs["queue"]:
                raise Unmodelled("qorder across queues")
            ranks = one.attrs["queue_rank"], other.attrs["queue_rank"]
            other.attrs["queue_rank"], one.attrs["queue_rank"] = ranks
    except Refusal as refusal:
        names = " or ".join(map(call.full_id, ids[:2]))
        raise Exit(refusal.number, f"qorder: {refusal.text} {names}") from None
    return 0
