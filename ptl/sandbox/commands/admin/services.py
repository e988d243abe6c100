"""The commands that start and stop daemons, and other tools of the administrator."""

import os
import shutil
from pathlib import Path

from ptl.lib.core.attributes import OPERATOR
from ptl.sandbox import daemons
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model.errors import Code, Unmodelled
from ptl.sandbox.model.objects import Daemon
from ptl.sandbox.mom import statuses
from ptl.sandbox.server import runs

#: For each daemon: the arguments that are modelled, and what a second one says and exits with.
_DAEMONS = {
    "server": ({"-t", "warm", "hot"}, "another server running", 1),
    "sched": (set(), "another scheduler running", 0),
    "mom": ({"-m", "-p", "-r"}, "another mom running", 1),
    "comm": (set(), "another PBS comm router running at the same port", 1),
}


def _here(call: Call, kind: str) -> Daemon:
    for daemon in call.world.daemons:
        if (daemon.kind, daemon.host) == (kind, call.host):
            return daemon
    raise Unmodelled(f"a pbs_{kind} on a host that was not given one")


def _require_root(call: Call) -> None:
    if not call.world.is_root(call.user):
        is_sched = call.name == "pbs_sched"
        user = "PBS_DAEMON_SERVICE_USER if set or root if not set" if is_sched else "root"
        raise Exit(1, f"{call.program}: Must be run by {user}")
    own = call.world.layout.conf(call.host)
    if os.path.realpath(call.env.get("PBS_CONF_FILE", own)) != os.path.realpath(own):
        raise Unmodelled("a second pbs.conf on a host")


def _definitions(call: Call, mom: Daemon) -> int:
    """Carry out ``pbs_mom -s``."""
    folder = Path(mom.priv, "config.d")
    folder.mkdir(exist_ok=True)
    action, name, source = [*call.args[1:], "", "", ""][:3]
    path = folder / name
    if action == "list":
        for entry in sorted(folder.iterdir()):
            call.print(entry.name)
        return 0
    if not name or "/" in name or name.startswith("PBS") or path.exists() == (action == "insert"):
        return 1
    if action == "insert" and os.path.isfile(call.path(source)):
        shutil.copyfile(call.path(source), path)
    elif action == "show":
        call.write(path.read_bytes())
    elif action == "remove":
        path.unlink()
    else:
        return 1
    return 0


async def start_daemon(call: Call) -> int:
    kind = call.name.removeprefix("pbs_").removesuffix(".bin")
    _require_root(call)
    daemon = _here(call, kind)
    if kind == "mom" and call.args[:1] == ["-s"]:
        return _definitions(call, daemon)
    known, second, status = _DAEMONS[kind]
    if set(call.args) - known:
        raise Unmodelled(" ".join([call.name, *call.args]))
    if daemon.pid:
        raise Exit(status, f"pbs_{kind}: {second}")
    await daemons.start(call.world, daemon, call.args)
    return 0


async def init_script(call: Call) -> int:
    action = "".join(call.args)
    if action not in ("start", "stop", "restart", "status"):
        raise Exit(1, "Usage: pbs_init.d --version\nUsage: pbs_init.d {start|stop|restart|status}")
    if action != "status":
        _require_root(call)
    world = call.world
    conf = world.read_conf(call.host) | call.env
    kinds = ("comm", "mom", "sched", "server")
    chosen = [_here(call, k) for k in kinds if conf.get(f"PBS_START_{k.upper()}", "0") != "0"]
    for daemon in chosen if action == "status" else ():
        state = f"is pid {daemon.pid}" if daemon.pid else "is not running"
        call.print(f"pbs_{daemon.kind} {state}")
    if action in ("stop", "restart"):
        call.print("Stopping PBS")
        for daemon in reversed(chosen):
            await daemons.stop(world, daemon)
    if action in ("start", "restart"):
        call.print("Starting PBS")
        for daemon in chosen:
            call.print(f"PBS {daemon.kind}" + " already running." * bool(daemon.pid))
            if not daemon.pid:
                await daemons.start(world, daemon)
    return int(action == "status" and not all(daemon.pid for daemon in chosen))


async def qterm(call: Call) -> int:
    usage = "usage: qterm [-t immediate|delay|[quick]] [-m] [-s] [-f|-i] [server ...]"
    flags = dict(call.options("t:msfFi", usage)[0])
    if flags.get("t", "quick") not in ("quick", "immediate") or flags.keys() & set("fFi"):
        raise Unmodelled("failover and qterm -t delay")
    world = call.world
    async with call.server(17) as who:
        if who.level < OPERATOR:
            raise Exit(2, f"qterm: {Code.PERMISSION.value[1]}")
        for job in list(world.running.values()) if flags.get("t") == "immediate" else ():
            if job.run and job.attrs.get("Rerunable") != "False":
                await runs.cut_short(world, job, job.run, statuses.REQUEUED)
    await daemons.stop(world, world.daemon)
    for daemon in [world.scheduler] * ("s" in flags) + [*world.moms.values()] * ("m" in flags):
        await daemons.stop(world, daemon)
    return 0


async def pbs_rstat(call: Call) -> int:
    """There are never any reservations."""
    _, names = call.options("fFBS", "usage: pbs_rstat [-F] [-B] [-S] [reservation_name]")
    async with call.server(71):
        for name in names:
            call.complain(f"pbs_rstat: Unknown Reservation Id {name}")
    return 15084 if names else 0


async def signal_processes(call: Call) -> int:
    """Signal those of the processes that are daemons, and print their ids. Not a PBS command."""
    number, *pids = map(int, call.args)
    for daemon in call.world.daemons:
        if (pid := daemon.pid) in pids:
            await daemons.send_signal(call.world, daemon, number)
            call.print(str(pid))
    return 0
