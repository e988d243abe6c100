"""Changing a site so that it can live on other hosts, and reaches nothing of the original's."""

import re
from collections.abc import Iterator
from typing import Any

from ptl.lib.cluster.reset.settings import settable
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import RESOURCES, custom_resource
from ptl.lib.core.hostnames import short_name
from ptl.utils.site.accounts import USER_LISTS
from ptl.utils.site.directives import items
from ptl.utils.site.model import Attributes, Site

#: The server's attributes that lead to other services.
_OUTSIDE = re.compile(r"pbs_license_(info|file_location)|cred_renew_\w+|acl_krb_\w+")
#: What a scheduler and a node have by being where they are.
_PLACED = {
    "sched": ("sched_host", "sched_port", "sched_priv", "sched_log", "sched_user"),
    "node": ("Mom", "Host", "Port", "vnode_pool"),
}
_HOST_LISTS = {
    "acl_hosts": "acl_host_enable",
    "acl_resv_hosts": "acl_resv_host_enable",
}
#: The states in which a node takes no job for now, though nobody has taken it out of service.
_PASSING = ("down", "state-unknown", "stale", "unresolvable", "sleep", "provisioning")
#: A line break, both kinds of quote, quotes at both ends, or what would join the next line.
_UNSAYABLE = re.compile(r"""[\0\r\n]|".*'|'.*"|^(["']).+\1$|\\$""")
_KINDS = {"server": c.SERVER, "queue": c.QUEUE, "sched": c.SCHED, "node": c.NODE, "hook": c.HOOK}
_NAME = re.compile(r"\w[\w.\[\]/:-]*", re.ASCII)
#: The words of a formula that are not resources.
_OF_FORMULAS = re.compile(
    r"eligible_time|(queue|job)_priority|fair_?share_\w+|accrue_type|if|else|and|or|not|in|is"
    r"|True|False|e|pi"
)
_TYPES = {
    "long": r"-?\d+",
    "size": r"(?i)\d+[kmgtp]?[bw]?",
    "float": r"-?[\d.]+",
    "boolean": r"(?i)true|false",
    "string": r"[^,]*",
    "string_array": r"(?s).*",
}


def some(names: list[str], kind: str) -> str:
    """Name a few objects, and count the rest."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return f"{kind}{'s' * (len(names) > 1)} {', '.join(names[:3])}{more}"


def _objects(site: Site) -> Iterator[tuple[str, str, Attributes]]:
    yield "server", "server", site.server
    for kind, table in (("queue", site.queues), ("node", site.nodes)):
        yield from ((kind, f"{kind} {name}", each) for name, each in table.items())
    yield from (("sched", f"sched {n}", each.attributes) for n, each in site.schedulers.items())
    yield from (("hook", f"hook {name}", each.attributes) for name, each in site.hooks.items())


def adapted(original: Site, host: str, isolated: bool) -> Site:
    """Return a site as it can be with its server on ``host``, with each change in its omissions.

    The hosts of one that is not ``isolated`` can reach others.
    """
    site = original.copy()
    _keep_well_named(site)
    _bring_up(site)
    for name, node in site.nodes.items():
        # A vnode that does not say otherwise is on its MoM's host.
        mom = short_name(node.get("Mom", "").partition(",")[0])
        node.setdefault("resources_available.host", mom or name)
    for kind, what, attributes in _objects(site):
        kept = settable(_KINDS[kind], attributes)
        attributes.clear()
        for key, value in kept.items():
            if not _NAME.fullmatch(key) or _UNSAYABLE.search(value):
                site.omit(f"{what} {key}", "qmgr cannot take its name or its value")
            elif kind == "server" and _OUTSIDE.fullmatch(key):
                site.omit(f"{what} {key}", "it leads to a service of the site's")
            elif value and key not in _PLACED.get(kind, ()):
                attributes[key] = value
        _submit_from(site, what, attributes, host)
    for name, queue in site.queues.items():
        _route_within(site, name, queue)
    if not isolated:
        site.server["mailer"] = "/bin/true"
        site.omit("server mailer", "it is /bin/true, so that nobody gets mail")
    _define_resources(site)
    return site


def _bring_up(site: Site) -> None:
    were: dict[str, list[str]] = {}
    for name, node in site.nodes.items():
        states = items(node.get("state", "").lower())
        node["state"] = ",".join(state for state in states if state not in _PASSING)
        if passing := [state for state in _PASSING if state in states]:
            were.setdefault(passing[0], []).append(name)
    for state, names in were.items():
        site.omit(some(names, "node"), f"{state} at the site, and up in the clone")


def _keep_well_named(site: Site) -> None:
    tables: dict[str, dict[str, Any]] = {
        "resource": site.resources,
        "queue": site.queues,
        "scheduler": site.schedulers,
        "hook": site.hooks,
        "node": site.nodes,
    }
    for kind, table in tables.items():
        for name in list(table):
            if not _NAME.fullmatch(name) or ("/" in name and kind != "node"):
                site.omit(f"{kind} {name!r}", "PBS allows no such name")
                del table[name]
    for name, definition in list(site.resources.items()):
        if not re.fullmatch(r"\w*", "".join(definition.values())):
            site.omit(f"resource {name}", "PBS has no such type or flag")
            del site.resources[name]


def _submit_from(site: Site, what: str, attributes: Attributes, host: str) -> None:
    """Have the lists that admit some of the site's hosts admit the clone's."""
    for key in attributes.keys() & USER_LISTS:
        old = items(attributes[key])
        new = list(dict.fromkeys(re.sub(r"@(?!\*$).*", f"@{host}", item) for item in old))
        if new != old:
            attributes[key] = ",".join(new)
            site.omit(f"{what} {key}", f"each host in it is now {host}")
    for key, switch in _HOST_LISTS.items():
        allowed = items(attributes.get(key, ""))
        exempt = (what, key) == ("server", "acl_hosts")  # A server admits its own host.
        enforced = attributes.get(switch, "").lower().startswith(("t", "y", "1")) and not exempt
        if allowed and enforced and not {"*", host} & set(allowed):
            attributes[key] = ",".join([*allowed, host])
            site.omit(f"{what} {key}", f"{host} is added")


def _route_within(site: Site, name: str, queue: Attributes) -> None:
    kept = []
    for destination in items(queue.pop("route_destinations", "")):
        target, _, server = destination.partition("@")
        if not server or (target and short_name(server.split(":")[0]) == short_name(site.name)):
            kept.append(target)
        else:
            site.omit(f"queue {name}'s route to {destination}", "that is another server")
    if kept:
        queue["route_destinations"] = ",".join(kept)


def _uses(site: Site) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each use of a resource: its name, the flags that it then needs, and its values."""
    for kind, _, attributes in _objects(site):
        for key, value in attributes.items():
            if name := custom_resource(key):
                hosted = kind == "node" or key.startswith("default_chunk")
                flag = "hn" if hosted else "q" * key.startswith("resources_available")
                found = re.findall(r"=\s*([^]\s]+)", value) if value[0] == "[" else [value]
                yield name, flag, [each for each in found if not each.startswith("@")]
            elif key == "node_group_key":
                yield from ((name, "h", ["a,b"]) for name in items(value))
            elif key == "job_sort_formula":
                names = re.findall(r"(?<![\w.])[A-Za-z]\w*\b(?!\s*[(.])", value)
                yield from ((name, "", []) for name in names if not _OF_FORMULAS.fullmatch(name))


def _define_resources(site: Site) -> None:
    """Define the resources that are used but not defined, such as those that PBS Pro comes with."""
    defined = {name.lower() for name in (*site.resources, *RESOURCES)}
    uses: dict[str, tuple[set[str], set[str]]] = {}
    for name, flag, values in _uses(site):
        if name.lower() not in defined:
            flags, seen = uses.setdefault(name, (set(), set()))
            flags.update(flag)
            seen.update(values)
    guesses: dict[str, list[str]] = {}
    for name, (flags, seen) in uses.items():
        fitting = (t for t, form in _TYPES.items() if all(re.fullmatch(form, v) for v in seen))
        sort = next(fitting) if seen else "float"
        flag = "".join(sorted(flags if sort in ("long", "size", "float") else flags & {"h"}))
        site.resources[name] = {"type": sort} | ({"flag": flag} if flag else {})
        guess = ", ".join(f"{key}={value}" for key, value in site.resources[name].items())
        guesses.setdefault(guess, []).append(name)
    for guess, names in guesses.items():
        site.omit(f"resource {', '.join(names)}", f"used but not defined, and taken to be {guess}")
