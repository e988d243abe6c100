"""The users and groups that a site needs: those that it lists, and those that its rules name."""

import re
from collections.abc import Iterator

from ptl.lib.formats.config.sched_config import parse_sched_config
from ptl.lib.formats.text import decode
from ptl.utils.site.directives import items
from ptl.utils.site.model import Attributes, Scheduler, Site

#: The primary group of a user whose own is not known.
USUAL_GROUP = "users"
#: An ordinary user's cluster has some 65,000 ids.
MOST = 40_000

USER_LISTS = ("managers", "operators", "acl_users", "acl_resv_users", "acl_roots")
_OF_USERS = (*USER_LISTS, "Authorized_Users", "Reserve_Owner")
_OF_GROUPS = ("acl_groups", "acl_resv_groups", "Authorized_Groups")
_LIMITED = re.compile(r"""\[\s*([ug]):\s*["']?(?!PBS_GENERIC\b)([^]="'\s]+)""")
_NAME = re.compile(r"(?!\d+$)\w[\w.-]{0,63}\$?", re.ASCII)


def _named(attributes: Attributes) -> Iterator[tuple[str, str]]:
    """Yield ``u`` or ``g`` with each name."""
    for key, value in attributes.items():
        if key in _OF_USERS or key in _OF_GROUPS:
            names = (item.lstrip("+-").partition("@")[0] for item in items(value))
            yield from (("ug"[key in _OF_GROUPS], name) for name in names if name not in ("", "*"))
        elif value.startswith("["):
            yield from _LIMITED.findall(value)


def _sharing(scheduler: Scheduler) -> Iterator[tuple[str, str]]:
    """Yield the leaves of a fairshare tree, if they are users or groups."""
    text, tree = (decode(scheduler.files.get(n, b"")) for n in ("sched_config", "resource_group"))
    entity = (parse_sched_config(text) | scheduler.settings).get("fairshare_entity", "euser")
    rows = [row for line in tree.splitlines() if len(row := line.partition("#")[0].split()) > 2]
    parents = {row[2] for row in rows}
    kinds = {"euser": "u", "egroup": "g", "egroup:euser": "gu"}.get(str(entity).strip('"'), "")
    for leaf in (row[0] for row in rows if row[0] not in parents):
        yield from zip(kinds, leaf.split(":"), strict=False)


def complete(site: Site) -> None:
    """Add the accounts that a site's rules name, and drop those that no host can have."""
    for reservation in site.reservations.values():
        if "euser" in reservation and "egroup" in reservation:
            site.add_user(reservation["euser"], [reservation["egroup"]])
    objects = [site.server, *site.queues.values(), *site.reservations.values()]
    named = [pair for each in objects for pair in _named(each)]
    named += [pair for each in site.schedulers.values() for pair in _sharing(each)]
    users: dict[str, list[str]] = {name: [] for kind, name in named if kind == "u"}
    users |= site.users
    groups = [*site.groups, *(name for kind, name in named if kind == "g")]
    groups = list(dict.fromkeys([*groups, *(name for own in users.values() for name in own)]))
    for kind, names in (("user", list(users)), ("group", groups)):
        if len(names) > MOST:
            raise ValueError(f"the site has {len(names):,} {kind}s, and a clone at most {MOST:,}")
        for name in names:
            if not _NAME.fullmatch(name):
                site.omit(f"{kind} {name!r}", "a host cannot have an account of that name")
    site.groups = list(filter(_NAME.fullmatch, groups))
    site.users = {
        name: list(filter(_NAME.fullmatch, own))
        for name, own in users.items()
        if _NAME.fullmatch(name)
    }
    for name in [name for name, own in site.users.items() if not own]:
        site.add_user(name, [name if name == "root" else USUAL_GROUP])
