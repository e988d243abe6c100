"""The process that runs a daemon's hooks. It is a fork of the engine, and asks that for facts."""

import contextlib
import functools
import os
import signal
import socket
import sys
from types import CodeType
from typing import NoReturn

from ptl.sandbox.hooks import link, machine
from ptl.sandbox.hooks.api import module, objects, tables
from ptl.sandbox.hooks.link import Order, Outcome, ask, run
from ptl.sandbox.layout import ENVIRONMENT, Layout
from ptl.sandbox.model import logs
from ptl.sandbox.model.objects import Attrs, Daemon
from ptl.sandbox.model.world import World

_ALARM = "alarm call received, interrupting hook execution."
ALARM_LINE = (logs.DEBUG2, "Hook", "catch_hook_alarm", _ALARM)
_CONFIG = "PBS_HOOK_CONFIG_FILE"


def _alarm(*_: object) -> NoReturn:
    ask("log", *ALARM_LINE)
    raise KeyboardInterrupt


def _become(world: World, daemon: Daemon, keep: int) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))
    env = world.environment(daemon.host, "root")
    machine.become_root(world.layout, daemon.host)
    os.environ.clear()
    os.environ.update(
        {k: v for k, v in env.items() if k not in ("HOME", "USER", "LOGNAME", "LANG")}
    )
    shims = "" if world.shape.owner else f"{world.layout.shims}:"
    os.environ.update(PATH=shims + ENVIRONMENT.strip().partition("=")[2], LC_CTYPE="C.UTF-8")
    name = "pbs_python" if daemon.kind == "mom" else daemon.log.source
    sys.modules["pbs"] = module.make(daemon.host, name, world.read_conf(daemon.host))
    sys.argv = [""]


@functools.lru_cache(maxsize=64)
def _compiled(script: bytes) -> CodeType:
    return compile(script, "<embedded code object>", "exec", dont_inherit=True)


def _prepare(order: Order) -> None:
    if order.event:
        run.event, run.kept = order.event, {}
    run.outcome, run.decided = Outcome(), False
    custom = {each.name: tables.CUSTOM.get(each.kind, "pbs_str") for each in order.resources}
    kinds = tables.RESOURCES | custom | {"|unknown|": "_generic_attr"}
    run.resources = {name: objects.TYPES[kind] for name, kind in kinds.items()}
    objects.TYPES["pbs_resource"].attributes = dict.fromkeys(["_name", *kinds])
    freq = int(order.settings["freq"]) if run.event.name == "periodic" else None
    vars(module.event()).update(hook_name=order.hook, freq=freq)
    vars(sys.modules["pbs"])["hook_config_filename"] = order.config
    os.environ.pop(_CONFIG, None)
    os.environ.update({_CONFIG: order.config} if order.config else {})


def _evaluate(layout: Layout, order: Order) -> Outcome:
    _prepare(order)
    outcome, pid = run.outcome, os.getpid()
    try:
        signal.signal(signal.SIGALRM, _alarm)
        signal.alarm(int(order.settings["alarm"]))
        try:
            exec(_compiled(order.script), {})
        finally:
            signal.alarm(0)
    except SystemExit:
        pass
    except BaseException as error:
        layout.note_raised(order.hook, error)
        outcome.accepted, outcome.alarm = False, isinstance(error, KeyboardInterrupt)
        unknown = "<could not figure out the exception value>" if outcome.alarm else ""
        outcome.error = [str(type(error)), str(error) or unknown]
    if os.getpid() != pid:
        os._exit(0)
    outcome.environ = dict(os.environ)
    param = {} if outcome.error else vars(module.event())["_param"]
    outcome.job = objects.changes(param["job"]) if "job" in param else {}
    outcome.jobs = {name: objects.changes(j) for name, j in param.get("job_list", {}).items()}
    if "vnode_list" in param and (outcome.accepted or not outcome.vnodes):
        outcome.vnodes = {name: objects.changes(v) for name, v in param["vnode_list"].items()}
    return outcome


def _serve(layout: Layout, descriptor: int, folder: str) -> None:
    """Run the hook that the engine orders through this socket."""
    with socket.socket(fileno=descriptor) as line, line.makefile("rwb") as run.stream:
        order = link.receive()
        forks = order.event is not None and order.event.name == "periodic"
        if forks and (pid := os.fork()):
            os.waitpid(pid, 0)
        elif forks and os.fork():
            os._exit(0)  # Its child is left for the engine to collect.
        else:
            ask("started", os.getpid())
            os.chdir(folder)
            ask("finished", _evaluate(layout, order))
            if forks:
                os._exit(0)


def main(world: World, daemon: Daemon, control: socket.socket, environ: Attrs) -> NoReturn:
    """Take a socket for each run of a hook, until the engine lets go."""
    try:
        _become(world, daemon, control.fileno())
        os.environ.update(environ)
        os.makedirs(folder := f"{daemon.priv}/hooks/tmp", exist_ok=True)
        with contextlib.suppress(ConnectionError, EOFError):
            while descriptors := socket.recv_fds(control, 1, 1)[1]:
                os.set_inheritable(descriptors[0], False)
                _serve(world.layout, descriptors[0], folder)
    except BaseException as error:
        world.record(error)
    finally:
        os._exit(0)
