"""The steps of a cloning, in their order."""

from dataclasses import dataclass, field

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import files
from ptl.lib.cluster.reset.objects import CGROUPS, Objects
from ptl.lib.cluster.reset.settings import Settings, plan
from ptl.lib.cluster.waiting.delivery import unsent
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import fixed_defaults
from ptl.utils.site.adapting import adapted
from ptl.utils.site.cloning import hooks, nodes, schedulers
from ptl.utils.site.cloning.asking import record, send
from ptl.utils.site.model import DEFAULT, Omission, Site

_DELIVERY_SECONDS = 60
_KINDS = (c.RSC, c.QUEUE, c.SCHED, c.SERVER, c.PBS_HOOK, c.HOOK)
#: What a scheduler is given by the server that it is made on.
_PLACED = ("sched_host", "sched_priv", "sched_log", "sched_user")


@dataclass
class Cloned:
    """How a cloning went."""

    #: All that the site's own list has, and all that was refused or changed.
    omissions: list[Omission] = field(default_factory=list)
    #: Each reservation's number at the site, such as ``R12``, with its queue in the clone.
    reservations: dict[str, str] = field(default_factory=dict)


def _wanted(server: ServerDaemon, site: Site, found: Settings) -> Settings:
    """Return the site's objects; and PBS's own defaults and hooks, where it says nothing."""
    own = {name: found[c.SERVER][""][name] for name in ("mailer",) if name in found[c.SERVER][""]}
    wanted: Settings = {
        c.RSC: site.resources,
        c.QUEUE: site.queues,
        c.SERVER: {"": fixed_defaults(c.SERVER) | own | site.server},
        c.SCHED: {},
        c.PBS_HOOK: dict(found[c.PBS_HOOK]),
        c.HOOK: {name: hook for name, hook in found[c.HOOK].items() if name == CGROUPS},
    }
    for name, scheduler in site.schedulers.items():
        placed = {k: v for k, v in found[c.SCHED].get(name, {}).items() if k in _PLACED}
        usual = {"sched_host": server.hostname, "scheduling": "True"} | placed
        wanted[c.SCHED][name] = usual | scheduler.attributes
    # The server and its default scheduler share these.
    default = wanted[c.SCHED][DEFAULT]
    for key in ("scheduling", "scheduler_iteration"):
        if value := site.server.get(key, default.get(key)):
            default[key] = wanted[c.SERVER][""][key] = value
    default |= fixed_defaults(c.SCHED) | default
    for name, hook in list(site.hooks.items()):
        kind = c.PBS_HOOK if hook.builtin else c.HOOK
        if hook.builtin and name not in found[kind]:
            site.omit(f"pbshook {name}", "this PBS does not come with it")
            del site.hooks[name]
        else:
            shipped = found[kind].get(name, {}) if hook.builtin or name == CGROUPS else {}
            given = {key: value for key, value in hook.attributes.items() if value != '""'}
            wanted[kind][name] = shipped | given
    return wanted


def clone(server: ServerDaemon, original: Site, isolated: bool) -> list[Omission]:
    """Give a server that has no jobs or reservations all of a site's configuration but those.

    Return the omissions. An ``isolated`` cluster has no route to any other host.
    """
    site, objects = adapted(original, server.hostname, isolated), Objects(server)
    default = server.scheduler(DEFAULT)
    shipped = files.scheduler_defaults(default)[f"{default.priv_dir}/sched_config"].data
    for name in site.schedulers:
        schedulers.adapt(site, name, shipped)
    hooks.adapt(server, site, isolated)

    nodes.remove(server)
    for name in [each["id"] for each in server.connection.look(c.SCHED)]:
        server.scheduler(name).refresh()
        server.scheduler(name).stop()
    found = objects.read(_KINDS)
    wanted = _wanted(server, site, found)
    # Hooks come last: those for `management` would judge the directives.
    hooked = {kind: wanted.pop(kind) for kind in (c.PBS_HOOK, c.HOOK)}
    gone = found[c.HOOK].keys() - {CGROUPS}
    send(server, [f"delete hook {name}" for name in gone])
    refused = send(server, plan(found, wanted))
    for name in server.schedulers.keys() - site.schedulers.keys():
        del server.schedulers[name]
    for name in site.schedulers:
        if server.scheduler(name).refresh():
            schedulers.start(server.scheduler(name), site)
    # Some directives need what later ones have made.
    refused = send(server, [step for step in refused if not step.startswith("unset")])
    for name in site.resources.keys() - objects.read([c.RSC])[c.RSC].keys():
        del site.resources[name]
    refused |= nodes.make(server, site)
    refused |= send(server, plan(objects.read(hooked), hooked))
    record(site, refused)
    hooks.fill(server, site)
    server.context.give_time(lambda: not unsent(server), _DELIVERY_SECONDS)
    return site.omissions
