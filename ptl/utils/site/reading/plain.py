"""A site from a folder of files, each known by what it holds, whatever its name."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.formats.text import encode
from ptl.utils.site.directives import has_directives
from ptl.utils.site.model import DEFAULT, SCHEDULER_FILES, Site
from ptl.utils.site.reading import listings, snapshot

MOST_FILES = 2000
LARGEST = 256 << 20
#: The kinds of file in the order in which they are taken, each with a line that shows it.
_SIGNS = {
    "resourcedef": r"^\w+[ \t]+type[ \t]*=[ \t]*\w+([ \t]+flag[ \t]*=[ \t]*\w+)?[ \t]*$",
    "server": r"^\s*Server:? \S+\s*\n\s*server_state = " + r'|"Server"\s*:\s*\{',
    "queues": r"^\s*Queue:? \S+\s*\n\s*queue_type = " + r'|"Queue"\s*:\s*\{',
    "schedulers": r"^\s*Sched \S+\s*\n\s*\w+ = ",
    "hooks": r"^\s*Hook \S+\s*\n\s*type = ",
    "reservations": r"^\s*Resv ID: ",
    "jobs": r"^\s*Job Id: ",
    "nodes": r'^[ \t]*(Mom|ntype|resources_available\.ncpus) = |"nodes"\s*:\s*\{',
    "accounting": r"^\d\d/\d\d/\d{4} [\d:.]+;[A-Za-z];",
    "sched_config": r"^[ \t]*(round_robin|by_queue|strict_ordering|fair_share|resources"
    r"|job_sort_key|node_sort_key|preemptive_sched|smp_cluster_dist)[ \t]*:[ \t]*\S",
    "holidays": r"^[ \t]*(YEAR[ \t]+\d{4}|(?i:weekday|saturday)[ \t]+(\d{4}|all|none)[ \t])",
    "dedicated_time": r"^[ \t]*(\d\d?/\d\d?/\d+[ \t]+\d\d?:\d\d[ \t]*){2}$",
    "resource_group": r"^[ \t]*[^\s#]+[ \t]+\d+[ \t]+root[ \t]+\d+\b",
}
_FOUND = {
    kind: re.compile(sign.replace(r"^\s*", r"^[ \t]*"), re.M) for kind, sign in _SIGNS.items()
}
_LISTINGS = ("server", "queues", "schedulers", "hooks", "reservations", "jobs", "nodes")
_DEFINING = re.compile(r"(?m)^[ \t]*((create|set) ((?:resource|queue|node|hook) \S+).*?)[ \t]*$")
#: What a copy of ``sched_priv`` also has.
_IDLE = ("sched.lock", "sched_out", "usage.bak", "usage.touch")


def _paths(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    count = 0
    for folder, below, names in os.walk(top, onerror=refuse):
        if snapshot.is_one(Path(folder)):
            raise ValueError(f"{folder} is a snapshot: name it, and not the folder that it is in")
        below[:] = sorted(name for name in below if not name.startswith("."))
        if (count := count + len(names)) > MOST_FILES:
            raise ValueError(f"{top} has over {MOST_FILES:,} files: name the site's own folder")
        paths = (
            Path(folder, name) for name in sorted(names) if name[0] != "." and name not in _IDLE
        )
        yield from filter(Path.is_file, paths)


def _kind(path: Path, data: bytes, text: str) -> str:
    if data.startswith(b"PBS_MAG!"):
        return "usage"
    if path.name in SCHEDULER_FILES:
        return path.name
    kinds = ["printed"] * has_directives(text)
    kinds += [kind for kind, sign in _FOUND.items() if sign.search(text)]
    if "nodes" in kinds[1:] and not re.search(r'ntype|Mom = |"nodes"', text):
        kinds.remove("nodes")  # A server or a queue may have resources_available.ncpus too.
    if len(mixed := [kind for kind in kinds if kind in ("printed", *_LISTINGS)]) > 1:
        held = " and ".join(mixed).replace("printed", "qmgr's directives")
        raise ValueError(f"{path} holds {held}: save each command's output in a file of its own")
    return kinds[0] if kinds else ""


def _only(found: dict[Path, str], what: str) -> None:
    """Refuse two accounts of one thing, of which one may be out of date."""
    if len(set(found.values())) > 1:
        raise ValueError(f"{' and '.join(map(str, found))} each hold {what}: keep only one")


def _each_made_once(printed: dict[Path, str]) -> None:
    """Refuse files that create one object in different ways."""
    copies: dict[str, dict[Path, str]] = {}
    for path, text in printed.items():
        for line, verb, what in _DEFINING.findall(text):
            if verb == "create" or path in copies.get(what, ()):
                own = copies.setdefault(what, {})
                own[path] = f"{own.get(path, '')}{line}\n"
    for what, found in copies.items():
        _only(found, f"the {what}")


def read(top: Path) -> Site:
    """Return the site in a folder, or in one file. Raises ``ValueError`` and ``OSError``."""
    site, logged = Site(), Site()
    kinds: dict[str, dict[Path, str]] = {kind: {} for kind in (*_SIGNS, "printed")}
    priv: dict[Path, tuple[str, bytes]] = {}
    for path in _paths(top) if top.is_dir() else [top]:
        if path.stat().st_size > LARGEST:
            raise ValueError(f"{path} is over {LARGEST >> 20} MiB: move it out of the folder")
        text = listings.text_of(data := path.read_bytes()).replace("\N{NO-BREAK SPACE}", " ")
        kind = _kind(path, data, text)
        if kind in SCHEDULER_FILES:
            priv[path] = kind, data if kind == "usage" else encode(text)
        elif kind == "accounting":
            listings.accounts(logged, encode(text))
        elif kind:
            kinds[kind][path] = text
        elif re.search(r"(?m)^[ \t]*[^\s#*]", text):
            site.omit(f"file {path.name}", "it is not output or a file of PBS's that PTL knows")
    _take_listings(site, kinds)
    for user, groups in logged.users.items():
        site.add_user(user, groups)
    _take_scheduler_files(site, top, priv)
    if not site.hooks:
        site.omit("hooks", "none was given: add the output of qmgr -c 'print hook'")
    site.omit("time zone and groups", "plain files do not show them; the zone is this machine's")
    return site


def _take_listings(site: Site, kinds: dict[str, dict[Path, str]]) -> None:
    printed = kinds["printed"]
    _only({p: t for p, t in printed.items() if re.search(r"(?im)^\s*set server ", t)}, "the server")
    _only(kinds["server"], "the server")
    _each_made_once(printed)
    for text in kinds["resourcedef"].values():
        listings.resources(site, text)
    for path, text in kinds["server"].items():
        with listings.reading(path):
            site.server = listings.server(site, text)
    for kind, take in (("schedulers", listings.schedulers), ("hooks", listings.hooks)):
        for text in kinds[kind].values():
            take(site, text)
    for kind, table, take in (
        ("queues", site.queues, listings.queues),
        ("nodes", site.nodes, listings.nodes),
    ):
        for path, text in kinds[kind].items():
            before = dict(table)
            with listings.reading(path):
                take(site, text)
            if any(each is not table[name] for name, each in before.items()):
                site.omit(f"file {path.name}", f"it lists {kind} again, and replaces the earlier")
    for path, text in printed.items():
        listings.printed(site, path.name, text)
    for text in kinds["reservations"].values():
        listings.reservations(site, text, None)
    listings.drop_queues_of_reservations(site, site.queues)
    for text in kinds["jobs"].values():
        listings.owners(site, text)


def _take_scheduler_files(site: Site, top: Path, priv: dict[Path, tuple[str, bytes]]) -> None:
    """A file is the default scheduler's, unless its name or its folder's has another's in it."""
    claims: dict[tuple[str, str], list[Path]] = {}
    for path, (kind, _) in priv.items():
        folder = "" if path.parent == top else path.parent.name
        words = re.sub(f"sched_priv|{kind}", "", f"{folder}/{path.name}")
        named = [n for n in site.schedulers if re.search(rf"(\b|_){re.escape(n)}(\b|_)", words)]
        if folder.startswith("sched_priv_") and not named:
            why = "its scheduler was not given: add the output of qmgr -c 'print sched'"
            site.omit(f"file {folder}/{path.name}", why)
        else:
            claims.setdefault((max(named, key=len, default=DEFAULT), kind), []).append(path)
    for (name, kind), paths in claims.items():
        chosen = [path for path in paths if path.name == kind] or paths
        _only({path: repr(priv[path]) for path in chosen}, f"a {kind} for the scheduler {name}")
        site.schedulers[name].files[kind] = priv[chosen[0]][1]
        for path in paths:
            if path not in chosen:
                site.omit(f"file {path.name}", f"{chosen[0]} is used in its place")
