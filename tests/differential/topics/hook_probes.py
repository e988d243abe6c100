"""The hook that ``hook_module`` imports, after lines that define ``PROBES`` and ``ANSWERS``.

Names come from the ``pbs`` module that runs it, so one that the sandbox lacks is a disagreement.
"""

# ruff: noqa: F401, F821
import copy
import functools
import getpass
import grp
import json
import operator
import os
import platform
import pwd
import socket

import pbs

e, s = pbs.event(), pbs.server()
#: These differ from one run, or one machine, to the next. Only their types are compared.
CHANGING = """
    session_id queue_rank cookie pcpus resources_used resources_used_update topology_info ptime
    eligible_time sample_starttime
"""
VALUES = """
    None | "" | "text" | "2" | "00:20:00" | "2gb" | "@other" | 0 | 3 | -1 | 2.5 | True | ["a"]
    | int(time.time()) + 9999 | pbs.size("2gb") | pbs.duration("20:00") | pbs.select("2:ncpus=1")
    | pbs.hold_types("u") | pbs.pbs_bool(1) | pbs.pbs_int(4) | pbs.pbs_str("a") | pbs.pbs_float(1)
    | s.queue("workq") | job.Resource_List
"""
WORDS = r"""
    a,b a, a#b text 2 -2 2.5 1e3 true False T n y yes u uo un p pu oe eo od d abe j c=5 c= 2gb 2GB
    2kw 2k 1.5gb 2bb 1:30 01:02:03 1:2:3:4 1: :1 90:90 1.6 1-5 5-1 1-9:2 1-9:0 1:ncpus=2 ncpus=2
    1:ncpus 2:ncpus=1+1:mem=1gb 1:ncpus=x 0:ncpus=1 1:widgets=2 1:=2 1:ncpus=1+ +1 1:ncpus=1:
    1::ncpus=1 1:ncpus= 1:ncpus=1:ncpus=2 1:walltime=5 1:arch="a:b" 1:arch=a,b 1:ncpus=1=2 pack PACK
    scatter:excl pack:free group=host group=ncpus group=widgets sideways afterok:1
    afterok:1.headnode:2 afterok afterok:x on:2 a@b a@b,c@b a@ /bin/sh headnode:/a/b host:/a a:b:c
    /a@h:/b HOME private (a:ncpus=1)+(b:mem=1gb) a=1,b=2 a=1\,2 a\b
"""
ARGUMENTS = [
    None,
    0,
    1,
    7,
    -1,
    1024,
    2.5,
    True,
    ["a"],
    {"a": "b"},
    "",
    " ",
    "a b",
    "1:ncpus=1 :mem=1gb",
]
ARGUMENTS += ["n" * 230, "n" * 231, *WORDS.split()]
OPERANDS = """
    None | "2gb" | "" | 0 | 2048 | 1.5 | True | pbs.size("2gb") | pbs.size("2048mb") | pbs.size(100)
    | pbs.size("1kw") | pbs.size("11kb") | pbs.size(11265) | pbs.size(11266) | pbs.size("0gb")
    | pbs.duration(2048) | pbs.pbs_bool(1) | pbs.pbs_int(2048) | pbs.hold_types("uo")
    | pbs.hold_types("n") | pbs.select("1:ncpus=1") | pbs.priority(5) | pbs.vnode_state(1)
"""
OPERATORS = "eq ne lt le gt ge add sub mul truediv or_"


def expressions(text):
    return [" ".join(part.split()) for part in text.split("|")]


def attempt(function, *args, brief=False):
    try:
        return function(*args)
    except Exception as error:
        kind = type(error).__name__
        if kind == "Unmodelled":
            return "(not modelled)"
        return "".join(filter(str.isupper, kind)) if brief else f"{type(error)}: {error}"


def shown(value):
    return "-" if value is None else f"{type(value).__name__} {value}"


def examined(value):
    if value is None:
        return None
    uses = (bool, int, float, lambda v: len(v) > 1, lambda v: v == str(v), lambda v: v == True)  # noqa: E712
    uses += (lambda v: v > 0, lambda v: repr(v) == str(v), lambda v: f"{v:>1}" == str(v))
    answers = " ".join(str(attempt(use, value, brief=True)) for use in uses)
    return f"{type(value)} {value} | {answers}"


def public(thing):
    return [name for name in thing.attributes if name[0] != "_"]


def job_of_the_event():
    if e.type == pbs.EXECHOST_PERIODIC:
        return next(iter(e.job_list.values()))
    return next(s.jobs()) if e.type == pbs.PERIODIC else e.job


def subjects():
    found = {"job": job, "event": e, "server": s, "queue": s.queue("workq")}
    found |= {"routing": s.queue("in"), "vnode": s.vnode("headnode"), "other": next(s.jobs())}
    if hasattr(e, "job_o"):
        found["job_o"] = e.job_o
    if hasattr(e, "vnode_list"):
        found["listed"] = e.vnode_list["headnode"]
    return found


def read_resources(label, resources, look):
    yield f"{label} as found", [attempt(look, str(resources)), resources.keys(), resources.site]
    for name in public(resources):
        answer = attempt(lambda name=name: resources[name] is not None and look(resources[name]))
        if answer:
            yield f"{label}[{name}]", answer
    yield f"{label} once read", [attempt(look, str(resources)), resources.keys()]


def read():
    for label, thing in subjects().items():
        yield label, [str(type(thing)), label == "event" or str(thing), public(thing)]
        for name in public(thing):
            changing = name in CHANGING.split() or (label, name) == (
                "listed",
                "resources_available",
            )
            look = (lambda v: str(type(v))) if changing else examined
            value = attempt(lambda thing=thing, name=name: [getattr(thing, name)])
            if isinstance(value, str):
                yield f"{label}.{name}", value
            elif isinstance(value[0], pbs.pbs_resource):
                yield f"{label}.{name}", attempt(dict, read_resources("", value[0], look))
            else:
                yield f"{label}.{name}", look(value[0])


def assign():
    values = [attempt(eval, text) for text in expressions(VALUES)]

    def sweep(put, get, name):
        def once(value):
            put(name, value)
            kept = get(name)
            return "=" if kept is value else shown(kept)

        return [attempt(once, ()), *(attempt(once, value, brief=True) for value in values)]

    for label, thing in subjects().items():
        if PROBES.endswith("job") != (label == "job") or label == "routing":
            continue
        for name in ("Resource_List", "resources_used", "resources_available"):
            if name in thing.attributes:
                held = getattr(thing, name)
                for each in [*public(held), "NCPUS", "widgets"]:
                    answers = sweep(held.__setitem__, held.__getitem__, each)
                    yield f"{label}.{name}[{each}]", answers
        put, get = functools.partial(setattr, thing), functools.partial(getattr, thing)
        for name in [*public(thing), "job_name", "widgets"] if thing is not e else ():
            yield f"{label}.{name}", sweep(put, get, name)


def constructors():
    for name, kind in sorted(vars(pbs).items()):
        if isinstance(kind, type) and (hasattr(kind, "_derived_types") or name == "pbs_env"):
            yield name, [str(kind), attempt(lambda kind=kind: shown(kind(())))]
            answers = []
            for value in ARGUMENTS:
                if (name, value) == ("mail_points", " "):
                    continue  # It crashes PBS's server.
                answer = attempt(lambda k=kind, v=value: str(k(v)), brief=True)
                answers.append("=" if answer == str(value) else answer)
            yield f"{name}()", answers


def operators():
    operands = {text: eval(text) for text in expressions(OPERANDS)}
    for name in OPERATORS.split():
        function = getattr(operator, name)
        for text, left in operands.items():
            pairs = ((left, right) for right in operands.values())
            use = lambda *pair, f=function: shown(f(*pair))[:40]  # noqa: E731
            yield f"{text} {name}", [attempt(use, *pair, brief=True) for pair in pairs]


def names():
    for name in dir(pbs):
        if name[0] != "_":
            value = attempt(lambda name=name: [getattr(pbs, name)])
            if isinstance(value, str):
                yield name, value
            elif isinstance(value[0], int):
                yield name, value[0]
            elif name.startswith("REVERSE"):
                yield name, repr(sorted(value[0].items()))
            else:
                yield name, callable(value[0])


def calls():
    for text in CALLS:
        yield text, attempt(lambda text=text: shown(eval(text, globals())))


def do(statement):
    """Make a statement one of ``CALLS``."""
    exec(statement, globals())


if not os.path.exists(ANSWERS):
    job = job_of_the_event()
    with open(ANSWERS + ".new", "w") as file:
        json.dump(attempt(dict, globals()[PROBES.split()[0]]()), file)
    os.rename(ANSWERS + ".new", ANSWERS)
raise RuntimeError("so that nothing that was assigned takes effect")
