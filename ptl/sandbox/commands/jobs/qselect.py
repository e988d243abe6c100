"""``qselect``."""

import operator
import re
from typing import NamedTuple

from ptl.lib.core.units import NUMERIC
from ptl.lib.formats.commands import QSUB_OPTIONS
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.jobs import qstat
from ptl.sandbox.commands.parsing import jobflags, verify
from ptl.sandbox.commands.parsing.jobflags import Illegal
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Job
from ptl.sandbox.model.world import World
from ptl.sandbox.server.intake import request

_USAGE = """\
usage: qselect [-a [op]date_time] [-A account_string] [-c [op]interval]
\t[-h hold_list] [-H] [-J] [-l resource_list] [-N name] [-p [op]priority]
\t[-q destination] [-r y|n] [-s states] [-t subopt[op]date_time] [-T] [-P project_name]
\t[-x] [-u user_name]
       qselect --version"""
_TIMES = {"a": "Execution_Time"} | {letter: f"{letter}time" for letter in "cemqs"}
_KEYS = QSUB_OPTIONS | {"q": "queue", "s": "job_state", "H": "job_state", "J": "array"}
_RELATIONS = ("eq", "ne", "ge", "gt", "le", "lt")


class _Test(NamedTuple):
    letter: str
    key: str
    relation: str
    value: str


def _related(text: str) -> tuple[str, str]:
    """Split ``.op.value``. What is not an operator counts as ``eq``."""
    if not text.startswith("."):
        return "eq", text
    return text[1:3] if text[1:3] in _RELATIONS else "eq", text[4:]


def _resource_tests(text: str) -> list[_Test]:
    tests = []
    while text:
        match = re.fullmatch(rf"([^.]*)\.({'|'.join(_RELATIONS)}).([^,]+)(?:,(.+))?", text)
        if not match:
            raise Illegal(f"resource_list: {text}")
        tests.append(_Test("l", f"Resource_List.{match[1]}", match[2], match[3]))
        text = match[4]
    return tests


def _tests(letter: str, value: str) -> list[_Test]:
    if letter == "l":
        return _resource_tests(value)
    if letter in "at":
        if letter == "t" and value[:1] in ("g", "t"):
            raise Unmodelled("eligible and estimated times")
        key, rest = (_TIMES["a"], value) if letter == "a" else (_TIMES.get(value[:1]), value[1:])
        relation, text = _related(rest)
        if key is None:
            raise Illegal
        return [_Test(letter, key, relation, str(jobflags.date_time(text)))]
    if letter == "c":
        raise Unmodelled("checkpointing")
    if letter == "r" and value[:1] not in ("y", "n"):
        raise Illegal
    relation, text = _related(value) if letter in "hpqs" else ("eq", value)
    text = {"H": "FM", "J": "True"}.get(letter, text)
    return [_Test(letter, _KEYS[letter], relation, text)] if letter in _KEYS else []


def _verify(test: _Test) -> None:
    """Refuse what the library does, which is less strict here than for a new job."""
    try:
        if test.letter == "p":
            verify.check("job", "umask", test.value or "x")
        elif test.letter != "N" or test.value:
            verify.check("job", "Mail_Users" if test.letter == "u" else test.key, test.value)
    except Refusal as refusal:
        if test.letter in "lp":
            raise Exit(refusal.number, f"qselect: {refusal.text}") from None
        raise Exit(2, f"qselect: illegal -{test.letter} value\n{_USAGE}") from None


def _kind(world: World, test: _Test) -> str:
    """Return the type in which a test compares, or raise the server's refusal of it."""
    row = schema.attribute("job", test.key)
    kind = "long" if row.kind == "time" else row.kind
    if row.per_resource:
        if not (resource := world.resource(test.key.partition(".")[2])):
            raise Refusal(Code.UNKNOWN_RESOURCE, test.key)
        kind = resource.kind
        if kind == "string_array" or test.key != f"Resource_List.{resource.name}":
            raise Unmodelled("qselect by a list, or by a resource's name in another case")
    if test.letter in "hs" and test.relation not in ("eq", "ne"):
        raise Unmodelled("holds and states in order")
    if test.letter == "q":
        if not test.value.startswith("@") and test.value.partition("@")[0] not in world.queues:
            raise Refusal(Code.UNKNOWN_QUEUE, "destination")
        return kind
    try:
        if values.normal(kind, test.value) and request.fits(row.name, test.value):
            return kind
    except ValueError:
        pass
    raise Refusal(Code.BAD_VALUE, test.key)


def _holds(test: _Test, kind: str, job: Job) -> bool:
    have, wanted = job.attrs.get(test.key), values.normal(kind, test.value)
    if test.letter == "q":
        return wanted.partition("@")[0] in ("", have)
    if test.letter == "u":
        return qstat.is_owned(job, wanted)
    if test.letter in "hsH":
        is_equal = set(have or "") == set(wanted) if test.letter == "h" else job.state in wanted
        return is_equal == (test.relation == "eq")
    if have is None and (test.letter == "l" or kind != "long"):
        return test.relation in ("ne", "lt", "le")
    pair = (
        values.amount(kind, text) if kind in NUMERIC else text for text in (have or "0", wanted)
    )
    return getattr(operator, test.relation)(*pair)


def _read(call: Call) -> tuple[list[_Test], set[str]]:
    """Return the tests, the last first as PBS sends them, and the letters of all the options."""
    tests: list[_Test] = []
    letters = set()
    for letter, value in call.scan("a:A:c:h:HJl:N:p:P:q:r:s:t:Tu:x", call.args):
        letters.add(letter or "?")
        try:
            tests += _tests(letter, value) if letter not in ("", "?") else []
        except Illegal as illegal:
            jobflags.complain(call, letter, illegal)
            letters.add("?")
    if "?" in letters:
        raise Exit(2, _USAGE)
    queues = [test.value for test in tests if test.letter == "q"]
    if queues[1:]:
        raise Unmodelled("qselect with two destinations")
    states = [test for test in tests if test.key == "job_state"]
    if "T" in letters and (states[1:] or any(test.relation != "eq" for test in states)):
        raise Unmodelled("qselect -T with more than one list of states, or with an operator")
    if queues and call.destination(queues[0]) is None:
        raise Exit(2, f"qselect: illegally formed destination: {queues[0]}")
    return tests[::-1], letters


async def qselect(call: Call) -> int:
    tests, letters = _read(call)
    for test in tests:
        _verify(test)
    world, history = call.world, bool(letters & set("xH"))
    try:
        async with call.server(16) as who:
            if history and not world.keeps_history:
                raise Refusal(Code.NO_HISTORY)
            typed = [(test, _kind(world, test)) for test in tests]
            for job in qstat.visible(world, who, history=history):
                # Subjobs are chosen by their own states, and otherwise by their array.
                for each in job.subjobs.values() if "T" in letters and job.subjobs else [job]:
                    if all(_holds(t, k, each if t.key == "job_state" else job) for t, k in typed):
                        call.print(each.id)
    except Refusal as refusal:
        status = 0 if refusal.code is Code.NO_HISTORY else refusal.number
        raise Exit(status, f"qselect: {refusal.text}") from None
    return 0
