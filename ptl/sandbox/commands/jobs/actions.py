"""The commands that act on each of a list of jobs."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from ptl.lib.core.attributes import OPERATOR, USER
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.parsing import jobflags, verify
from ptl.sandbox.model import select
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.mom.files import JobFiles
from ptl.sandbox.sched import cycle
from ptl.sandbox.server import control, runs
from ptl.sandbox.server.intake import quotas, request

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
    "qmsg": "[-O] [-E] msg_string job_identifier...",
    "qorder": "job_identifier job_identifier",
}
_USAGES |= {n: f"usage: {n} {text}\n       {n} --version" for n, text in _SYNOPSES.items()}

_TAKE_RANGES = ("qdel", "qsig", "qrerun", "qrun")
_BLAMED = {name: letter for name, letter in jobflags.LETTERS.items() if letter != "J"}

Action = Callable[[Requester, Job], Awaitable[None] | None]


def _parse(call: Call, letters: str, fewest: int = 1) -> tuple[list[tuple[str, str]], list[str]]:
    status = 1 if call.name == "qrun" else 2
    options, operands = call.options(letters, _USAGES[call.name], status)
    if len(operands) < fewest:
        raise Exit(status, _USAGES[call.name])
    return options, operands


def expand(world: World, job_id: str) -> list[str]:
    """Return the subjobs of an id such as ``7[1-5:2].server``, or else the id itself."""
    number, indices, server = [*re.split(r"[][]", job_id, maxsplit=2), "", ""][:3]
    array = world.find_job(f"{number}[]")
    if not array or not set(indices) & set("-:"):
        return [job_id]
    span = re.fullmatch(r"(\d{1,9})-(\d{1,9})(?::([1-9]\d*))?", indices)
    wanted = range(int(span[1]), int(span[2]) + 1, int(span[3] or 1)) if span else range(0)
    ids = [f"{number}[{index}]{server}" for index in wanted[: len(array.subjobs) + 1]]
    if len(ids) < 2 or not all(each in array.subjobs for each in ids):
        raise Unmodelled("a range of indices that are not all an array's")
    return ids


def _find(call: Call, who: Requester, job_id: str, history: bool) -> Job:
    """Return the job to act on. PBS looks first for a subjob's array."""
    whole = control.find(call.world, who, re.sub(r"\[[^]]+\]", "[]", job_id), history=history)
    if call.name == "qmsg" and whole.subjobs:
        raise Refusal(Code.NOT_FOR_ARRAYS)
    if job := call.world.find_job(job_id):
        return job
    if call.name in ("qrerun", "qrun"):
        raise Unmodelled(f"{call.name} of a subjob that there is not")
    raise Refusal(Code.UNKNOWN_JOB if call.name == "qsig" else Code.INVALID_REQUEST)


async def _each(
    call: Call,
    number: int,
    ids: list[str],
    act: Action,
    *,
    history: bool = False,
    lock: bool = True,
    rank: int = USER,
    check: Callable[[str], None] = lambda job_id: None,
) -> int:
    """Act on each job. ``check`` stands for what the library does before it sends a request."""
    status, met = 0, set()
    for named in ids:
        if not (job_id := call.job_id(named)):
            call.complain(f"{call.name}: illegally formed job identifier: {named}")
            status = 1
            continue
        check(job_id)
        members = expand(call.world, job_id) if call.name in _TAKE_RANGES else [job_id]
        for member in members:
            # ``qdel`` joins ranges that overlap.
            if call.name == "qdel" and member in met:
                continue
            met.add(member)
            try:
                async with call.server(number, lock=lock) as who:
                    who.require(rank)
                    if waiting := act(who, _find(call, who, member, history)):
                        await waiting
            except Refusal as refusal:
                if members[1:]:
                    raise Unmodelled("a request that some of a range of subjobs refuse") from None
                call.complain(f"{call.name}: {refusal.text}{_subject(call, refusal, job_id)}")
                status = refusal.number
    return status


def _subject(call: Call, refusal: Refusal, job_id: str) -> str:
    """Return what follows a refusal's text."""
    if refusal.code is Code.UNKNOWN_NODE:
        return " " + dict(call.scan("aH:", call.args)).get("H", job_id)
    return "" if refusal.code is Code.FINISHED and call.name != "qdel" else f" {job_id}"


def _require_modelled_list(call: Call, ids: list[str], *, is_split: bool) -> None:
    """``qdel`` sends its ids as one list, and joins the subjobs of an array into a range."""
    whole = [job_id for job_id in map(call.job_id, ids) if job_id]
    found = [call.world.find_job(expand(call.world, job_id)[0]) for job_id in whole]
    if any(found) and not found[-1] and not is_split:
        raise Unmodelled("qdel of a list that ends in an unknown job, which can crash the server")
    arrays = Counter(job_id.partition("[")[0] for job_id in whole if "[" in job_id)
    for job_id, job in zip(whole, found, strict=True):
        is_range = arrays[job_id.partition("[")[0]] > 1 or re.search(r"\[\d*[-:]", job_id)
        if is_range and (not job or job.state == "X") and not is_split:
            raise Unmodelled("qdel of several subjobs, of which some are unknown or have finished")


async def qdel(call: Call) -> int:
    options, ids = _parse(call, "W:x", 0)
    for text in (value for letter, value in options if letter == "W"):
        if text.startswith("suppress_email") and not re.fullmatch(r"\w+=\d+", text):
            raise Unmodelled("a suppress_email that is not a count, with which qdel can hang")
        if not re.fullmatch(r"force|\d+|suppress_email=\d+", text):
            raise Exit(2, f"qdel: illegal -W value\n{_USAGES['qdel']}")
    if not ids:
        raise Exit(2, _USAGES["qdel"])
    _require_modelled_list(call, ids, is_split=any("=" in value for _, value in options))
    force, history = ("W", "force") in options, "x" in dict(options)
    delete = partial(control.delete, call.world, force=force, history=history)
    return await _each(call, 100, ids, delete, history=history)


async def qalter(call: Call) -> int:
    pairs: jobflags.Pairs = []
    ids, is_wrong = [], False
    for letter, value in call.scan("a:A:c:e:h:j:k:l:m:M:N:o:p:P:r:R:S:u:W:", call.args):
        ids += [value] * (not letter)
        is_wrong |= letter == "?"
        try:
            pairs += jobflags.attributes(letter, value) if letter not in ("", "?") else []
        except jobflags.Illegal as illegal:
            jobflags.complain(call, letter, illegal)
            is_wrong = True
    if is_wrong or not ids:
        raise Exit(2, _USAGES["qalter"])
    attrs: Attrs = {}

    def check(job_id: str) -> None:
        try:
            attrs.update(jobflags.verified(call, pairs, _BLAMED, _USAGES["qalter"]))
            if len(attrs) < len(pairs):
                raise Unmodelled("qalter of one attribute twice, which PBS's accounting repeats")
        except jobflags.Rejected as rejected:
            refusal = rejected.refusal
            if not rejected.letter and ids[1:]:
                raise Unmodelled("a wrong attribute for several jobs") from None
            raise Exit(refusal.number, f"qalter: {refusal.text} {job_id}") from None

    async def alter(who: Requester, job: Job) -> None:
        request.require_modelled_change(call.world, job, attrs)
        with quotas.own_message(job):
            await control.alter(call.world, who, job, attrs)

    return await _each(call, 11, ids, alter, check=check)


async def qhold(call: Call) -> int:
    """``qhold`` and ``qrls``."""
    options, ids = _parse(call, "h:", 0)
    release = call.name == "qrls"
    holds = dict(options).get("h", "u").lstrip()
    illegal = Exit(2, f"{call.name}: illegal -h value\n{_USAGES[call.name]}")
    if not holds or (release and not re.fullmatch("[uosp]+|n+", holds)):
        raise illegal
    if not ids:
        raise Exit(2, _USAGES[call.name])

    if release and holds == "p" * len(holds):
        raise Unmodelled("the hold for a bad password")

    def check(job_id: str) -> None:
        if not verify.is_valid("Hold_Types", "string", holds):
            raise Exit(15014, f"qrls: {Refusal(Code.BAD_VALUE)} {job_id}") if release else illegal

    hold = partial(control.hold, call.world, holds=holds, release=release)
    return await _each(call, 13 if release else 7, ids, hold, check=check)


async def qsig(call: Call) -> int:
    options, ids = _parse(call, "s:")
    name = dict(options).get("s", "SIGTERM")
    return await _each(call, 18, ids, partial(control.send_signal, call.world, name=name))


async def qmove(call: Call) -> int:
    if len(call.args) < 2:
        raise Exit(2, _USAGES["qmove"])
    queue, *ids = call.args
    if call.destination(queue) is None:
        raise Exit(2, f"qmove: illegally formed destination: {queue}")
    return await _each(call, 12, ids, partial(control.move, call.world, destination=queue))


async def qrerun(call: Call) -> int:
    options, ids = _parse(call, "W:")
    if any(value != "force" for _, value in options):
        raise Exit(2, _USAGES["qrerun"])
    return await _each(call, 14, ids, partial(control.rerun, call.world, force=bool(options)))


async def qrun(call: Call) -> int:
    options, ids = _parse(call, "aH:")
    where = dict(options).get("H")
    if where == "":
        raise Exit(1, f"qrun: illegal -H value\n{_USAGES['qrun']}")
    if where == "-":
        raise Unmodelled("qrun -H -")
    world = call.world

    async def run(who: Requester, job: Job) -> None:
        control.require_queued(job)
        if where:
            async with world.lock:
                control.require_queued(job)
                await runs.start(world, job, select.parse_exec_vnode(world, where), who, where)
        else:
            await cycle.run_job(world, job)
        if where and (started := job.run) and "a" not in dict(options):
            await started.answered.wait()
            if started.objection:
                raise Refusal(Code.HOOK, text=started.objection)

    return min(2, await _each(call, 15, ids, run, lock=False, rank=OPERATOR))


async def qmsg(call: Call) -> int:
    options, (message, *ids) = _parse(call, "OE", 2)

    def write(_: Requester, job: Job) -> None:
        if not job.run or job.state != "R":
            raise Refusal(Code.BAD_STATE)
        for letter in dict(options) or "E":
            JobFiles(call.world, job, job.run).add_line(message[:256], letter.lower())

    return await _each(call, 10, ids, write)


async def qorder(call: Call) -> int:
    if len(call.args) != 2:
        raise Exit(2, _USAGES["qorder"])
    ids = [call.job_id(named) or "" for named in call.args]
    for named, job_id in zip(call.args, ids, strict=True):
        if not job_id:
            raise Exit(1, f"qorder: illegally formed job identifier: {named}")
        if re.search(r"\[[^]]", job_id):
            raise Unmodelled("qorder of subjobs")
    try:
        async with call.server(50) as who:
            one, other = (control.find(call.world, who, job_id) for job_id in ids)
            if one.run or other.run:
                raise Refusal(Code.BAD_STATE)
            if one.attrs["queue"] != other.attrs["queue"]:
                raise Unmodelled("qorder across queues")
            ranks = one.attrs["queue_rank"], other.attrs["queue_rank"]
            other.attrs["queue_rank"], one.attrs["queue_rank"] = ranks
    except Refusal as refusal:
        names = _subject(call, refusal, " or ".join(ids))
        raise Exit(refusal.number, f"qorder: {refusal.text}{names}") from None
    return 0
