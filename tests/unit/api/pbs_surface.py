"""A suite that writes down PTL's public surface, as a suite sees it, in ``surface.json``.

Each entry is a name, and a list of its kind and its details. Annotations are left out, as are the
bases that no facade exports.
"""

import argparse
import contextlib
import functools
import importlib
import inspect
import json
import pkgutil
import re
from importlib.metadata import distribution
from pathlib import Path
from unittest import mock

from ptl.utils import pbs_testsuite as ptl

#: Special methods that are not operators for a caller.
PLUMBING = re.compile(r"__(init|new|post_init|init_subclass|getnewargs|setattr|delattr)__")


def ours(thing):
    return thing.__module__.startswith("ptl.")


def plain(value):
    """Return a value as text that is the same on every machine."""
    if isinstance(value, set | frozenset):
        return repr(sorted(value))
    return re.sub(r" at 0x\w+", "", repr(value))


def constant(value):
    if isinstance(value, dict):
        return ["table", *(f"{key!r}: {plain(each)}" for key, each in value.items())]
    return ["value", plain(value)]


def parameters(function, skip=0):
    """Return ``name``, ``name=default``, ``*`` and the like, as a signature shows them."""
    words = []
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        if each.kind is each.KEYWORD_ONLY and not {"*", "*args"} & set(words):
            words.append("*")
        name = {each.VAR_POSITIONAL: "*args", each.VAR_KEYWORD: "**kwargs"}.get(each.kind)
        default = "" if each.default is each.empty else f"={plain(each.default)}"
        words.append(name or each.name + default)
    return words


def constructor(kind):
    """Return the parameters of the first constructor that does more than pass them on."""
    for base in kind.__mro__:
        for name in ("__init__", "__new__"):
            if name in vars(base) and inspect.isfunction(getattr(base, name)):
                words = parameters(getattr(base, name), skip=1)
                if words != ["*args", "**kwargs"]:
                    return words
    return None


def member(kind, name):
    found = inspect.getattr_static(kind, name)
    if isinstance(found, classmethod | staticmethod):
        return ["class method", *parameters(getattr(kind, name))]
    if inspect.isfunction(found):
        return ["method", *parameters(found, skip=1)]
    if isinstance(found, property):
        return ["property" if found.fset else "read-only"]
    if isinstance(found, functools.cached_property) or inspect.isdatadescriptor(found):
        return ["property"]
    return constant(found) if name.isupper() else ["class field"]


def members(kind, instance):
    """Yield what PTL gives a class and an instance of it, and not what Python's own bases do."""
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        if not ours(owner) or PLUMBING.match(name):
            continue
        if not name.startswith("_"):
            yield name, member(kind, name)
        elif name.startswith("__") and inspect.isfunction(vars(owner)[name]):
            yield name, ["operator"]
    for name in getattr(instance, "__dict__", ()):
        if not name.startswith("_") and not hasattr(kind, name):
            yield name, ["field"]


def library(exports, instances):
    for name, thing in exports.items():
        if inspect.ismodule(thing):
            yield name, ["module", thing.__name__]
        elif inspect.isfunction(thing):
            yield name, ["function", *parameters(thing)]
        elif not inspect.isclass(thing):
            yield name, constant(thing)
        elif not ours(thing):
            yield name, ["value", thing.__name__]
        else:
            public = [b for b in thing.__mro__[1:-1] if not ours(b) or b.__name__ in exports]
            yield name, ["class", *(base.__name__ for base in public)]
            if (words := constructor(thing)) is not None:
                yield f"{name}.__init__", ["method", *words]
            for each, details in members(thing, instances.get(name)):
                yield f"{name}.{each}", details


def facades():
    for package in map(importlib.import_module, ("ptl.lib", "ptl.utils", "ptl.utils.plugins")):
        for found in pkgutil.iter_modules(package.__path__):
            if found.name.startswith(("pbs_", "ptl_")):
                yield importlib.import_module(f"{package.__name__}.{found.name}")


def flags(command, parser):
    place = 0
    for action in parser._actions:  # noqa: SLF001 - argparse has no public list
        if isinstance(action.choices, dict):
            for name, below in action.choices.items():
                yield f"{command} {name}", ["command"]
                yield from flags(f"{command} {name}", below)
            continue
        details = [f"nargs={action.nargs}", *(f"choice={each}" for each in action.choices or ())]
        if action.default and action.default is not argparse.SUPPRESS:
            details.append(f"default={plain(action.default)}")
        if not action.required:
            details.append("optional")
        place += not action.option_strings
        for flag in action.option_strings or [f"#{place}"]:
            yield f"{command} {flag}", ["flag", *details]


def parser_of(main):
    """Return a command's parser, by stopping the command as it begins to parse."""
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse, contextlib.suppress(SystemExit):
        main(["--help"])
    return parse.call_args.args[0]


def commands():
    for entry in distribution("pbs-test-lab").entry_points:
        if entry.group == "console_scripts":
            yield from flags(entry.name, parser_of(entry.load()))
        elif entry.group == "pytest11":
            parser, given = argparse.ArgumentParser(add_help=False), mock.Mock()
            given.getgroup().addoption = given.addoption = parser.add_argument
            entry.load().pytest_addoption(given)
            yield from flags("pytest", parser)
            for call in given.addini.call_args_list:
                yield f"pytest -o {call.args[0]}", ["flag"]


class TestSurface(ptl.PBSTestSuite):
    def instances(self, exports):
        """Return an instance of each class that has fields, by the class's name."""
        job = ptl.Job(attrs={ptl.ATTR_h: None})
        self.server.submit(job)
        made = [self, self.server, self.scheduler, self.mom, self.comm, self.moms, job]
        made += [self.scheduler.fairshare, ptl.InteractiveJob(job, ["qsub"])]
        made += [ptl.PBSService(self.server.hostname), ptl.ResourceResv(None, None, {})]
        arguments = {
            "EquivClass": ["name"],
            "JobEstimatedStartTimeInfo": ["1.host"],
            "Ledger": ["ledger.db"],
            "PBSObject": ["name"],
            "PTLJsonData": ["command"],
            "PbsAttribute": ["name", "1"],
            "PbsGroup": ["name"],
            "PbsTypeChunk": ["host", {"ncpus": 1}],
            "PbsTypeDuration": [1],
            "PbsTypeExecHost": ["host/0"],
            "PbsTypeExecVnode": ["(host:ncpus=1)"],
            "PbsTypeFGCLimit": ["max_run", "[u:name=1]"],
            "PbsTypeJobId": ["1.host"],
            "PbsTypeSelect": ["1:ncpus=1"],
            "PbsTypeSize": ["1kb"],
            "PbsUser": ["name"],
            "Record": [0, "E", "1.host", "", {}],
        }
        found = {type(each).__name__: each for each in made} | {"PBSTestSuite": self}
        for name, kind in exports.items():
            if inspect.isclass(kind) and ours(kind) and name not in found:
                # Some can't be made so simply, and the snapshot classes not at all.
                with contextlib.suppress(TypeError, ptl.SkipTest):
                    found[name] = kind(*arguments.get(name, ()))
        return found

    def test_write_it_down(self):
        surface, exports = {}, {}
        for module in facades():
            surface[module.__name__] = ["exports", *sorted(module.__all__)]
            for name in module.__all__:
                thing = getattr(module, name)
                self.assertEqual(exports.setdefault(name, thing), thing, f"two of {name}")
        surface.update(library(exports, self.instances(exports)))
        # A suite's fixture gives these to the suite's own class.
        for name in vars(type(self)).keys() - {"instances", "test_write_it_down"}:
            if not name.startswith("_"):
                surface[f"PBSTestSuite.{name}"] = ["class field"]
        surface.update(commands())
        Path("surface.json").write_text(json.dumps(surface))
