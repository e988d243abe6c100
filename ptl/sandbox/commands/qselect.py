"""``qselect``."""

import operator
import re
from collections.abc import Callable

from ptl.lib.core.units import NUMERIC
from ptl.lib.formats.commands import QSUB_OPTIONS
from ptl.sandbox.commands import jobflags, qstat
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Job
from ptl.sandbox.model.world import World

_USAGE = """\
usage: qselect [-a [op]date_time] [-A account_string] [-c [op]interval]
[-h hold_list] [-H] [-J] [-l resource_list] [-N name] [-p [op]priority]
[-q destination] [-r y|n] [-s states] [-t subopt[op]date_time] [-T] [-P project_name]
[-x] [-u user_name]
       qselect --version"""
_TIMES = {"a": "Execution_Time"} | {letter: f"{letter}time" for letter in "cemqs"}
_COMPARISON = re.compile(r"(.*?)(?:\.(eq|ne|ge|gt|le|lt)\.|=|^(?!.*(?:=|\.[a-z]{2}\.)))(.+)")

Test = Callable[[Job], bool]


def _split(text: str) -> tuple[str, str, str]:
    if not (match := _COMPARISON.fullmatch(text)):
        raise ValueError(text)
    return match[1], match[2] or "eq", match[3]


def _compare(key: str, kind: str, relation: str, text: str) -> Test:
    def read(value: str) -> object:
        return values.amount(kind, value) if kind in NUMERIC else value

    wanted = read(values.normal(kind, text))

    def test(job: Job) -> bool:
        if key not in job.attrs:
            return relation == "ne"
        return getattr(operator, relation)(read(job.attrs[key]), wanted)

    return test


def _resource_test(world: World, text: str) -> Test:
    name, relation, value = _split(text)
    if not (resource := world.resource(name)):
        raise Refusal(Code.UNKNOWN_RESOURCE)
    return _compare(f"Resource_List.{resource.name}", resource.kind, relation, value)


def _tests(world: World, letter: str, value: str) -> list[Test]:
    if letter in "ANP":
        return [_compare(QSUB_OPTIONS[letter], "string", "eq", value)]
    if letter == "l":
        return [_resource_test(world, text) for text in values.items(value)]
    if letter == "p":
        return [_compare("Priority", "long", *_split(value)[1:])]
    if letter in "at":
        key, rest = (_TIMES["a"], value) if letter == "a" else (_TIMES[value[:1]], value[1:])
        _, relation, text = _split(rest)
        return [_compare(key, "long", relation, str(jobflags.date_time(text)))]
    if letter == "r":
        return [_compare("Rerunable", "boolean", "eq", value)]
    if letter == "q" and (queue := value.partition("@")[0]):
        world.queue(value)
        return [_compare("queue", "string", "eq", queue)]
    if letter == "c":
        raise Unmodelled("checkpointing")
    owners = [name.partition("@")[0] for name in values.items(value)]
    simple: dict[str, Test] = {
        "h": lambda job: set(job.attrs.get("Hold_Types", "")) == set(value),
        "s": lambda job: job.state in value,
        "u": lambda job: job.owner in owners,
        "H": lambda job: job.state == "F",
        "J": lambda job: bool(job.subjobs or job.parent),
    }
    return [simple[letter]] if letter in simple else []


async def qselect(call: Call) -> int:
    options, operands = call.options("a:A:c:h:HJl:N:p:P:q:r:s:t:Tu:x", _USAGE)
    if operands:
        raise Exit(2, _USAGE)
    letters = dict(options)
    history = "x" in letters or "H" in letters
    world = call.world
    try:
        async with call.server(16) as who:
            if history and not world.keeps_history:
                raise Refusal(Code.NO_HISTORY)
            tests = []
            for letter, value in options:
                try:
                    tests += _tests(world, letter, value)
                except (ValueError, KeyError):
                    raise Exit(2, f"qselect: illegal -{letter} value\n{_USAGE}") from None
            for job in qstat.visible(world, who, history=history):
                for each in job.subjobs.values() if "T" in letters and job.subjobs else [job]:
                    if all(test(each) for test in tests):
                        call.print(each.id)
    except Refusal as refusal:
        raise Exit(refusal.number, f"qselect: {refusal.text}") from None
    return 0
