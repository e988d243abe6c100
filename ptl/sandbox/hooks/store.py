"""Creating, changing and deleting hooks, and sending their files to the MoMs."""

from pathlib import Path

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import fixed_defaults
from ptl.lib.formats.text import encode
from ptl.sandbox.hooks import events, script
from ptl.sandbox.hooks.api import constants
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon, Hook, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server import nodes

_DEFAULTS = {"type": "site"} | fixed_defaults(c.HOOK)
Change = tuple[str, str, str]
#: PBS sends MoMs the resources this late, so never one that is deleted at once.
_SEND_DELAY = 1.0

BUILT_IN = {"PBS_alps_inventory_check", "PBS_cray_atom", "PBS_power", "PBS_xeon_phi_provision"}
#: The site hook that PBS comes with, disabled. Only what ``list hook`` shows of it is modelled.
CGROUPS = "pbs_cgroups"
_CGROUPS_EVENTS = """
    execjob_begin execjob_epilogue execjob_end execjob_launch execjob_attach execjob_resize
    execjob_abort execjob_postsuspend execjob_preresume exechost_periodic exechost_startup
"""
_CGROUPS_SHOWN = _DEFAULTS | {"enabled": "false", "event": ",".join(_CGROUPS_EVENTS.split())}
_CGROUPS_SHOWN |= {"alarm": "90", "order": "100", "fail_action": "offline_vnodes"}


def refusal(text: str) -> Refusal:
    return Refusal(Code.HOOK, text=text)


def authorise(world: World, who: Requester) -> None:
    if not world.is_root(who.user) or who.host != world.host:
        raise refusal(f"{who} is unauthorized to access hooks data from server {world.host}")


def find(world: World, name: str) -> Hook:
    if name == CGROUPS:
        raise Unmodelled("the cgroups hook")
    if name not in world.hooks:
        raise refusal(f"{name} does not exist!")
    return world.hooks[name]


def _shown(hook: Hook) -> Attrs:
    return {k: v for k, v in hook.attrs.items() if k != "freq" or "periodic" in hook.attrs["event"]}


def listed(world: World) -> dict[str, Attrs]:
    return {CGROUPS: _CGROUPS_SHOWN} | {name: _shown(hook) for name, hook in world.hooks.items()}


def _events(now: str, operator: str, value: str) -> str:
    named = set(values.items(value)) - {'""'}
    for event in sorted(named - constants.EVENTS.keys()):
        known = ",".join(constants.EVENTS)
        raise refusal(
            f"invalid argument ({event}) to event. "
            f'Should be one or more of: {known} or "" for no event'
        )
    had = set(now.split(","))
    wanted = {"=": named, "+=": had | named, "-=": had - named}[operator]
    for event in sorted(wanted - constants.MODELLED - {'""'}):
        raise Unmodelled(f"{event} hooks")
    return ",".join(event for event in constants.EVENTS if event in wanted) or '""'


def _whole(value: str) -> int:
    return int(value) if value.lstrip("-").isdecimal() else 0


def _value(attrs: Attrs, name: str, operator: str, value: str) -> str:
    if name == "event":
        return _events(attrs["event"], operator, value)
    if name in ("enabled", "debug"):
        try:
            value = values.normal("boolean", value).lower()
        except ValueError:
            choices = "true|t|y|1|false|f|n|0"
            message = f"unexpected value '{value}', must be (not case sensitive) {choices}"
            raise refusal(message) from None
    if name == "order" and not 1 <= _whole(value) <= 1000:
        raise refusal(
            f"order given ({_whole(value)}) is outside the acceptable range of [1, 1000] "
            "for type 'site'."
        )
    if name in ("alarm", "freq") and _whole(value) <= 0:
        raise refusal(f"set_hook_{name}: {name} value '{value}' of a hook must be > 0")
    if name == "freq" and "periodic" not in attrs["event"]:
        raise refusal(
            "set_hook_freq: Can't set hook freq value: "
            "hook event must contain at least'exechost_periodic' or 'periodic'"
        )
    if name in ("type", "user", "debug", "fail_action") and value != _DEFAULTS[name]:
        raise Unmodelled(f"hooks with {name}={value}")
    return value


def _changed(attrs: Attrs, changes: list[Change]) -> Attrs:
    attrs = dict(attrs)
    for name, operator, value in sorted(changes, key=lambda change: change[0] != "event"):
        if name.lower() not in _DEFAULTS:
            raise refusal(f"Undefined attribute  - {name}")
        name = name.lower()
        attrs[name] = _value(attrs, name, operator, value) if operator else _DEFAULTS[name]
    return attrs


def _files(hook: Hook) -> dict[str, bytes | None]:
    control = f"hook_name={hook.name}\n" + "".join(f"{k}={v}\n" for k, v in _shown(hook).items())
    return {"HK": encode(control), "CF": hook.config, "PY": hook.script if hook.code else None}


def _send(world: World, hook: Hook, daemon: Daemon, *, again: tuple[str, ...] = ()) -> None:
    """Bring a daemon's copy of a hook's files up to date; send ``again`` even if they are."""
    on_mom = daemon.kind == "mom"
    wanted = world.hooks.get(hook.name) is hook and (hook.for_moms or not on_mom)
    for suffix, data in _files(hook).items():
        path = Path(daemon.priv, "hooks", f"{hook.name}.{suffix}")
        had = path.read_bytes() if path.exists() else None
        data = data if wanted else None
        if data == had and (data is None or suffix not in again):
            continue
        if data is None:
            path.unlink()
        else:
            path.write_bytes(data)
        if on_mom and (data is not None or suffix == "HK"):
            verb = "delete" if data is None else "copy"
            daemon.log.write(
                logs.DEBUG, "Hook", path.name, f"{verb} hook-related file request received"
            )
            source = f"{world.daemon.priv}/hooks/{path.name}"
            sent = f"successfully sent hook file {source} to {daemon.host}:15002"
            if data is None:
                sent = f"successfully deleted hook file {path.name} from {daemon.host}:15002"
            world.log.write(logs.DEBUG, "Req", world.log.source, sent)


def catch_up(world: World, mom: Daemon) -> None:
    """Give a MoM that has been away the hooks as they are now."""
    names = {path.stem for path in Path(mom.priv, "hooks").glob("*.HK")} | world.hooks.keys()
    for name in names:
        _send(world, world.hooks.get(name) or Hook(name, _DEFAULTS), mom)
    _send_definitions(world, mom)


def definitions(world: World) -> str:
    """Return the ``resourcedef`` file: the custom resources."""
    custom = (resource for resource in world.resources.values() if not resource.builtin)
    return "".join(
        f"{each.name} type={each.kind}" + f" flag={each.flags}" * bool(each.flags) + "\n"
        for each in custom
    )


def _send_definitions(world: World, mom: Daemon) -> None:
    path, text = Path(mom.priv, "hooks", "resourcedef"), definitions(world)
    if not text:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_text() != text:
        path.write_text(text)
        mom.log.write(logs.DEBUG, "Hook", path.name, "copy hook-related file request received")
        source = f"{world.daemon.priv}/hooks/resourcedef"
        sent = f"successfully sent rescdef file {source} to {mom.host}:15002"
        world.log.write(logs.DEBUG, "Req", world.log.source, sent)


def listening(world: World) -> list[Daemon]:
    """Return the MoMs that the server can send files to now."""
    known = {node.mom for node in world.nodes.values()}
    moms = (mom for mom in world.moms.values() if mom in known and mom.awake.is_set())
    return [mom for mom in moms if nodes.reachable(world, mom)]


def publish_resources(world: World) -> None:
    """Act on a change to the custom resources. The server starts its interpreter afresh."""
    script.forget(world.daemon)
    _write_definitions(world)


def _write_definitions(world: World) -> None:
    def send() -> None:
        for mom in listening(world):
            _send_definitions(world, mom)

    for folder in ("", "hooks"):
        Path(world.daemon.priv, folder, "resourcedef").write_text(definitions(world))
    if any(hook.for_moms for hook in world.hooks.values()):
        send()
    else:
        world.outbox.hold(_SEND_DELAY, send)


def _publish(world: World, who: Requester, hook: Hook, action: str, *again: str) -> None:
    queued = action == "deleted" and hook.for_moms
    line = f"hook {hook.name} queued for deletion" if queued else f"{action} at request of {who}"
    world.log.write(logs.ADMIN, "Hook", hook.name, line)
    live = listening(world)
    away = (node.mom for node in world.nodes.values() if node.mom not in live)
    if any(Path(mom.priv, "hooks", f"{hook.name}.HK").exists() for mom in away):
        world.record(Unmodelled("changing a hook that a stopped MoM holds"))
    for daemon in (world.daemon, *live):
        _send(world, hook, daemon, again=again)
    _write_definitions(world)
    events.reschedule(world, hook)


def create(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    if name in listed(world):
        raise refusal(f"hook name '{name}' already registered, try another name")
    if name.startswith("PBS"):
        raise refusal(
            f"hook_name '{name}', cannot use PBS as a prefix it is reserved for pbs hooks"
        )
    hook = world.hooks[name] = Hook(name, _changed(_DEFAULTS, changes))
    _publish(world, who, hook, "created")


def change(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    """Set attributes, or unset those whose operator is empty."""
    hook = find(world, name)
    for key, operator, _ in changes:
        if operator in ("+=", "-=") and key.lower() in _DEFAULTS.keys() - {"event", "fail_action"}:
            raise refusal(f"'{key}' operator not =")
    hook.attrs = _changed(hook.attrs, changes)
    _publish(world, who, hook, "attributes set: ", "HK")


def delete(world: World, who: Requester, name: str) -> None:
    hook = world.hooks.pop(find(world, name).name)
    _publish(world, who, hook, "deleted")


def load(world: World, who: Requester, name: str, data: bytes, *, config: bool) -> bool:
    """Import a hook's script or configuration file, and return whether it replaces one.

    PBS checks no configuration file, since ``qmgr`` never passes its suffix on.
    """
    hook = find(world, name)
    replaces = (hook.config if config else hook.code) is not None
    if config:
        hook.config = data
    else:
        try:
            hook.code, hook.script = compile(data, f"{name}.PY", "exec", dont_inherit=True), data
        except (SyntaxError, ValueError):
            kept = f", hook '{name}' contents not overwritten" if replaces else ""
            raise refusal(f"Failed to compile script{kept}") from None
    _publish(world, who, hook, "mgr_hook_import", "CF" if config else "PY")
    return replaces
