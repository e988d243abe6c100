"""A scenario: the changes whose effect a replay shows, and the file that an admin types them in."""

from __future__ import annotations

import difflib
import fnmatch
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ptl.lib.core.attributes import RESOURCES
from ptl.lib.core.chunks import Pairs
from ptl.lib.core.units import NUMERIC
from ptl.lib.formats.usage import typed_value
from ptl.utils.replay.workload.model import Workload, WorkloadError
from ptl.utils.replay.workload.scaling import scale
from ptl.utils.site.model import DEFAULT, Attributes, Hook, Site

BASELINE = "baseline"
LARGEST_FILE = 2**20
MOST_ADDED = 50_000
MOST_LOAD = 100

_NAME = re.compile(r"\w[\w.+-]{0,63}", re.ASCII)
_SECTION = re.compile(r"\[\s*(\w+)(?:\s+(\S+?))?\s*\]\s*(?:#.*)?")
_SETTING = re.compile(r"([\w-]+)\s*[:=]\s*(.*)")
_COMMENTED = re.compile(r"""^((?:"[^"]*"|'[^']*'|[^"'])*?)\s#.*""")
_GENERAL = ("name", "load", "pbs_exec")
_SECTIONS = ("qmgr", "sched_config", "nodes", "hooks")
_VERBS = ("create", "delete", "set", "unset")
#: The scheduler passes over a setting that it doesn't know, which would then seem to do nothing.
_SWITCHES = """
    round_robin by_queue strict_ordering fair_share update_comments backfill_prime preemptive_sched
    prime_exempt_anytime_queues fairshare_enforce_no_shares allow_aoe_calendar
"""
_VALUED = """
    prime_spill fairshare_decay_time unknown_shares fairshare_decay_factor fairshare_usage_res
    fairshare_entity resource_unset_infinite resv_confirm_ignore resources dedicated_prefix
    primetime_prefix nonprimetime_prefix smp_cluster_dist job_sort_key node_sort_key server_dyn_res
    peer_queue preempt_attempts max_job_check provision_policy
"""
_SWITCH = re.compile(r"(true|false)(?:\s+(all|prime|non_prime|none))?", re.IGNORECASE)
_AVAILABLE = "resources_available."
#: What a new node does not take from the one that it is like.
_OWN = ("Mom", "Port", "state", "comment", f"{_AVAILABLE}host", f"{_AVAILABLE}vnode")


@dataclass(frozen=True)
class Added:
    """New hosts, each ``like`` one of the site's if that is named, with these resources."""

    place: str
    count: int
    like: str
    resources: Pairs

    def apply(self, site: Site) -> None:
        for name, text in self.resources:
            kind = RESOURCES[name].kind if name in RESOURCES else None
            if not kind and name not in site.resources:
                raise WorkloadError(f"{self.place}: the site has no resource {name}")
            kind = kind or site.resources[name].get("type")
            if kind in NUMERIC and type(typed_value(name, text, {name: kind})) is str:
                raise WorkloadError(f"{self.place}: {name} is a {kind}, and {text} is not")
        models: list[Attributes] = [{}]
        if self.like:
            host = site.host_of(self.like) if self.like in site.nodes else self.like
            models = [node for name, node in site.nodes.items() if site.host_of(name) == host]
        if not models:
            raise WorkloadError(f"{self.place}: {_no_node(site, self.like)}")
        if self.resources and len(models) > 1:
            raise WorkloadError(f"{self.place}: {self.like} has several vnodes: give no resources")
        taken = {*site.nodes, *map(site.host_of, site.nodes)}
        names = (name for n in itertools.count(1) if (name := f"added{n:03}") not in taken)
        for host in itertools.islice(names, self.count):
            for number, model in enumerate(models):
                node = {key: text for key, text in model.items() if key not in _OWN}
                node |= {
                    _AVAILABLE + name: text for name, text in (*self.resources, ("host", host))
                }
                site.nodes[f"{host}[{number - 1}]" if number else host] = node


@dataclass(frozen=True)
class Removed:
    """The vnodes whose name or host is, or matches, a pattern."""

    place: str
    pattern: str

    def apply(self, site: Site) -> None:
        names = {name: (name, site.host_of(name)) for name in site.nodes}
        gone = [name for name, both in names.items() if self.pattern in both]
        if not gone and re.search(r"\[[^]]*\d-\d\d", self.pattern):
            raise WorkloadError(
                f"{self.place}: {self.pattern} is no range of nodes: [] matches one character"
            )
        gone = gone or [name for name, both in names.items() if fnmatch.filter(both, self.pattern)]
        if not gone:
            raise WorkloadError(f"{self.place}: {_no_node(site, self.pattern)}")
        for name in gone:
            del site.nodes[name]


def _no_node(site: Site, name: str) -> str:
    return f"the site has no node {name}; it has {', '.join(list(site.nodes)[:3]) or 'none'}, ..."


@dataclass(frozen=True)
class Scenario:
    """Changes to a site. With none, it is the baseline."""

    name: str = BASELINE
    #: Directives for ``qmgr``, each after its place, such as ``wide.scenario, line 3``.
    qmgr: tuple[tuple[str, str], ...] = ()
    #: How many jobs arrive, as a multiple of the workload's.
    load: float = 1.0
    #: The installation of PBS to run, in place of the baseline's.
    pbs_exec: str | None = None
    #: Each scheduler's settings. One that is given more than once has as many lines.
    sched_config: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    nodes: tuple[Added | Removed, ...] = ()
    hooks: Mapping[str, Hook] = field(default_factory=dict)
    #: The file's lines, for the report.
    text: str = ""

    def site(self, site: Site) -> Site:
        """Return a copy of a site with all the changes but those of ``qmgr``."""
        site = site.copy()
        for change in self.nodes:
            change.apply(site)
        if self.nodes and not site.nodes:
            raise WorkloadError(f"{self.nodes[-1].place}: that leaves no node")
        for scheduler, settings in self.sched_config.items():
            if scheduler not in site.schedulers:
                raise WorkloadError(f"{self.name}: the site has no scheduler {scheduler}")
            site.configure(settings, scheduler=scheduler)
        for name, hook in self.hooks.items():
            old = site.hooks.get(name, Hook())
            attributes = old.attributes | hook.attributes
            site.hooks[name] = Hook(attributes, hook.script, hook.config or old.config)
        return site

    def workload(self, workload: Workload) -> Workload:
        """Return a workload at this scenario's load."""
        return scale(workload, self.load)


def read_scenarios(paths: Iterable[str | Path]) -> list[Scenario]:
    """Return the baseline, and then each file's scenario."""
    scenarios = [Scenario()]
    for path in paths:
        scenario = read_scenario(Path(path))
        taken = [each.name.lower() for each in scenarios] + ["report.html", "report.json"]
        if scenario.name.lower() in taken:
            raise WorkloadError(
                f"{path}: the name {scenario.name} is taken: begin the file with name = ANOTHER"
            )
        scenarios.append(scenario)
    return scenarios


def read_scenario(path: Path) -> Scenario:
    """Read a scenario's file, and the hooks that it names."""
    try:
        text = _content(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise WorkloadError(f"{path} is not text in UTF-8") from None
    except ValueError as error:
        raise WorkloadError(str(error)) from None
    lines = re.split(r"\r\n?|\n", text)
    parser = _Parser(path, Scenario(path.stem, text="\n".join(lines).strip()))
    for number, line in _statements(lines):
        place = f"{path}, line {number}"
        try:
            parser.take(line, place)
        except ValueError as error:
            raise WorkloadError(f"{place}: {error}") from None
    scenario = parser.scenario
    if not _NAME.fullmatch(scenario.name):
        raise WorkloadError(
            f"{path}: {scenario.name!r} can't name a folder: begin the file with name = NAME, "
            "in letters, digits and . + - _"
        )
    if scenario == Scenario(scenario.name, text=scenario.text):
        raise WorkloadError(f"{path} changes nothing")
    return scenario


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > LARGEST_FILE:
        raise ValueError(f"{path} is over {LARGEST_FILE // 2**20} MiB")
    return data


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    numbered = enumerate(map(str.strip, lines), 1)
    for number, line in numbered:
        if line and not line.startswith("#"):
            while (line := _COMMENTED.sub(r"\1", line).rstrip()).endswith("\\"):
                line = line[:-1] + next(numbered, (0, ""))[1]
            yield number, line


def _unknown(what: str, word: str, choices: Iterable[str], otherwise: str) -> ValueError:
    close = difflib.get_close_matches(word, list(choices), 1, 0.8)
    return ValueError(
        f"{word} is not {what}; {f'did you mean {close[0]}?' if close else otherwise}"
    )


class _Parser:
    """Takes a file's lines in order. Each raises ``ValueError`` if it is wrong."""

    def __init__(self, path: Path, scenario: Scenario) -> None:
        self.scenario = scenario
        self._folder = path.parent
        self._section, self._scheduler = "", DEFAULT
        self._given: set[str] = set()

    def take(self, line: str, place: str) -> None:
        if heading := _SECTION.fullmatch(line):
            self._section, self._scheduler = heading[1].lower(), heading[2] or DEFAULT
            if self._section not in _SECTIONS or (heading[2] and self._section != "sched_config"):
                raise _unknown("a section", line, (), f"those are [{'], ['.join(_SECTIONS)}]")
        elif self._section == "qmgr":
            self._directive(line, place)
        elif self._section == "sched_config":
            self._configure(line)
        elif self._section == "nodes":
            self._node(shlex.split(line, comments=True), place)
        elif self._section == "hooks":
            self._hook(shlex.split(line, comments=True))
        else:
            self._general(line)

    def _general(self, line: str) -> None:
        setting = _SETTING.fullmatch(line)
        key, text = (setting[1].lower().replace("-", "_"), setting[2]) if setting else ("", "")
        if key not in _GENERAL or not text:
            raise ValueError(
                "expected name, load or pbs_exec = VALUE, or else a section such as [qmgr] or "
                f"[sched_config] above this line: {line[:80]!r}"
            )
        if key in self._given:
            raise ValueError(f"{key} is given twice")
        self._given.add(key)
        if key == "name":
            self.scenario = replace(self.scenario, name=text)
        elif key == "load":
            if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or not 0 < float(text) <= MOST_LOAD:
                raise ValueError(f"load is a number such as 1.2, above 0 and at most {MOST_LOAD}")
            self.scenario = replace(self.scenario, load=float(text))
        else:
            self.scenario = replace(self.scenario, pbs_exec=os.path.realpath(self._folder / text))

    def _directive(self, line: str, place: str) -> None:
        if re.match(r"qmgr\s+-c\s", line):
            line = " ".join(shlex.split(line, comments=True)[2:])
        verb, kind, *_ = *line.lower().split(), "", ""
        if not (verb and kind and any(each.startswith(verb) for each in _VERBS)):
            raise ValueError(
                f"expected create, delete, set or unset (a hook goes in [hooks]): {line[:80]!r}"
            )
        if verb[0] in "cd" and "nodes".startswith(kind):
            raise ValueError("add and remove nodes in the section [nodes]")
        self.scenario = replace(self.scenario, qmgr=(*self.scenario.qmgr, (place, line)))

    def _configure(self, line: str) -> None:
        setting = _SETTING.fullmatch(line)
        if not setting or not setting[2]:
            raise ValueError(f"expected SETTING: VALUE, not {line[:80]!r}")
        name, text = setting[1].lower(), setting[2]
        if name in _GENERAL:
            raise ValueError(f"{name} goes above the first section")
        if name in _SWITCHES.split():
            if not (switch := _SWITCH.fullmatch(text)):
                raise ValueError(f"{name} is true or false, and then all, prime or non_prime")
            text = f"{switch[1].title()} {(switch[2] or 'all').upper()}"
        elif name not in _VALUED.split() and not self.scenario.pbs_exec:
            advice = "many settings, such as backfill_depth and preempt_order, go in [qmgr]"
            raise _unknown("a setting of sched_config", name, (_SWITCHES + _VALUED).split(), advice)
        config = dict(self.scenario.sched_config)
        own = config.get(self._scheduler, {})
        config[self._scheduler] = {**own, name: [*own.get(name, []), text]}
        self.scenario = replace(self.scenario, sched_config=config)

    def _node(self, words: list[str], place: str) -> None:
        changes: list[Added | Removed] = []
        verb, *rest = words or [""]
        if verb.lower() == "remove":
            changes += [Removed(place, name) for word in rest for name in word.split(",") if name]
        elif verb.lower() == "add" and len(rest) > 1 and re.fullmatch(r"[0-9]{1,9}", rest[0]):
            count, like, rest = int(rest[0]), "", rest[1:]
            if rest[0].lower() == "like" and len(rest) > 1:
                like, rest = rest[1], rest[2:]
            if not 0 < count <= MOST_ADDED:
                raise ValueError(f"add from 1 to {MOST_ADDED:,} nodes")
            pairs = tuple((name, text) for name, _, text in (w.partition("=") for w in rest))
            if all(text for _, text in pairs) and (like or "ncpus" in dict(pairs)):
                changes.append(Added(place, count, like, pairs))
        if not changes:
            raise ValueError(
                "expected add N like NODE, add N ncpus=C [RESOURCE=VALUE]..., or remove NODE..."
            )
        self.scenario = replace(self.scenario, nodes=(*self.scenario.nodes, *changes))

    def _hook(self, words: list[str]) -> None:
        if len(words) not in (3, 4):
            raise ValueError("expected NAME EVENT[,EVENT]... SCRIPT [CONFIG]")
        name, events, *files = words
        if name in self.scenario.hooks:
            raise ValueError(f"{name} is given twice: join its events with commas")
        script, config, *_ = *(_content(self._folder / file) for file in files), None
        hook = Hook({"event": events.lower(), "enabled": "true"}, script, config)
        self.scenario = replace(self.scenario, hooks={**self.scenario.hooks, name: hook})
