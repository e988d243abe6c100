"""The daemons' processes. Each is a small shell that stands for a part of the engine.

That part works while the process runs, pauses while it is stopped, reloads when it gets a HUP, and
is gone when it ends.
"""

import asyncio
import contextlib
import functools
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from ptl.sandbox.hooks import store
from ptl.sandbox.layout import ENVIRONMENT, VERSION
from ptl.sandbox.model import children, logs, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Daemon, under
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import config as mom_config
from ptl.sandbox.mom import execution, statuses
from ptl.sandbox.sched import config as sched_config
from ptl.sandbox.server import nodes, runs

# It reports each HUP, and ends when the engine does. A HUP also interrupts ``read``.
_SCRIPT = b"""\
ulimit -c 0; trap 'echo; hup=1' HUP; trap 'exit 15' TERM; trap 'exit 2' INT; trap '' PIPE USR1 USR2
echo; while hup=; read -r _ || [ "$hup" ]; do :; done; exit
"""
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_PORTS = "Server:15001 MOM:15002 RM:15003"
_CONF_KEYS = {
    *("PBS_SERVER", "PBS_EXEC", "PBS_HOME", "PBS_CORE_LIMIT", "PBS_LOG_HIGHRES_TIMESTAMP"),
    *("PBS_START_SERVER", "PBS_START_SCHED", "PBS_START_COMM", "PBS_START_MOM"),
    *("PBS_SCP", "PBS_RCP", "PBS_LEAF_ROUTERS", "PBS_COMM_ROUTERS"),
}


def program(daemon: Daemon) -> str:
    return "pbs_server.bin" if daemon.kind == "server" else f"pbs_{daemon.kind}"


def _lock_file(daemon: Daemon) -> Path:
    return Path(daemon.priv, f"{daemon.kind}.lock")


def _say(daemon: Daemon, name: str, message: str) -> None:
    daemon.log.write(logs.SYSTEM | logs.FORCE, "Svr", name, message)


def _open_log(daemon: Daemon) -> None:
    daemon.log.close()
    _say(daemon, "Log", "Log opened")
    _say(daemon, daemon.log.source, f"pbs_version={VERSION}")


def _hear_all(world: World, cause: Daemon) -> None:
    """Bring the server and the MoMs up to date with each other, after a daemon came or went."""
    moms = {"mom": [cause], "sched": []}.get(cause.kind, list(world.moms.values()))
    for mom in moms:
        nodes.hear(world, mom)
    for mom in store.listening(world) if world.daemon.pid else ():
        if mom in moms:
            store.catch_up(world, mom)


def reload(world: World, daemon: Daemon) -> None:
    """Do what the daemon does on a HUP."""
    _say(daemon, "Log", "Log closed")
    _open_log(daemon)
    if daemon.kind == "sched":
        _say(daemon, "restart", "restart on signal 1")
        daemon.log.write(logs.SCHED, "Sched", "reconfigure", "Scheduler is reconfiguring")
        sched_config.load(world)
    elif daemon.kind == "mom":
        mom_config.load(world, daemon)
        nodes.hear(world, daemon)


async def _write_off(world: World, mom: Daemon, status: int) -> None:
    """Requeue or abort the jobs of a mother superior that has lost them."""
    async with world.lock:
        for job in list(world.running.values()):
            if (run := job.run) and run.moms[0] is mom:
                again = job.attrs.get("Rerunable") != "False"
                await runs.cut_short(
                    world, job, run, status if again else statuses.ABORTED_AT_START
                )


async def _await_failure(world: World, mom: Daemon) -> None:
    """Act on ``node_fail_requeue`` unless the MoM comes back in time."""
    if seconds := int(world.server.get("node_fail_requeue", 0)):
        try:
            await asyncio.wait_for(mom.awake.wait(), max(seconds, 1))
        except asyncio.TimeoutError:
            await _write_off(world, mom, statuses.REQUEUED)


def _ended(world: World, daemon: Daemon, status: int, core_limit: str) -> None:
    daemon.pid = 0
    daemon.awake.clear()
    code = os.waitstatus_to_exitcode(status)
    if -code in _CRASHES and core_limit != "0":
        Path(daemon.priv, "core").write_text(f"{program(daemon)} ended on signal {-code}\n")
    if code >= 0:
        if daemon.kind != "server":
            name = "die" if daemon.kind == "sched" else daemon.log.source
            _say(daemon, name, f"caught signal {code}")
        _say(daemon, "Log", "Log closed")
        if daemon.kind == "server":
            _lock_file(daemon).unlink(missing_ok=True)
    if daemon.kind == "sched":
        world.cycle_wanted.clear()
    if daemon.kind == "comm" and len(world.comms) > 1:
        world.record(Unmodelled("the loss of one pbs_comm of several"))
    for job in world.running.values() if daemon.kind == "mom" else ():
        if (run := job.run) and daemon in run.moms and not daemon.mock:
            if len(run.moms) > 1:
                world.record(Unmodelled("the loss of a MoM under a job that has several"))
            if code == signal.SIGTERM:
                execution.kill(run, statuses.REQUEUED)
    if daemon.kind == "mom":
        world.background(_await_failure(world, daemon))
    _hear_all(world, daemon)


async def _spawn(world: World, daemon: Daemon, args: Sequence[str], core_limit: str) -> None:
    loop = asyncio.get_running_loop()
    (script, feed), (reports, output) = os.pipe(), os.pipe()
    os.write(feed, _SCRIPT)
    pid = children.spawn(
        [" ".join([f"{world.layout.exec}/sbin/{program(daemon)}", *args])],
        executable=f"{world.layout.root}/daemons/{program(daemon)}",
        stdin=script,
        stdout=output,
        cwd=daemon.priv,
        env=world.environment(daemon.host, "root"),
    )
    os.close(script)
    os.close(output)
    # Its first line says that its traps are set.
    os.read(reports, 1)

    def reported() -> None:
        if not os.read(reports, 512):
            loop.remove_reader(reports)
        elif daemon.pid == pid:
            reload(world, daemon)

    def changed(status: int, _: object) -> None:
        if os.WIFSTOPPED(status):
            daemon.awake.clear()
        elif os.WIFCONTINUED(status):
            daemon.awake.set()
            _hear_all(world, daemon)
        else:
            loop.remove_reader(reports)
            os.close(reports)
            os.close(feed)
            _ended(world, daemon, status, core_limit)
            gone.set()

    gone = daemon.gone = asyncio.Event()
    daemon.pid = pid
    loop.add_reader(reports, reported)
    children.watch(pid, changed)
    _lock_file(daemon).write_text(f"{pid}\n")


def _recover(world: World) -> None:
    """A server that starts counts again what jobs hold, and reads ``resourcedef``."""
    for queue, attrs in ((None, world.server), *world.queues.items()):
        jobs = (job for job in world.running.values() if queue in (None, job.attrs["queue"]))
        held = {name for job in jobs for name in job.resources}
        for name, value in under(attrs, "resources_assigned").items():
            if not world.amount(name, value) and name not in held:
                del attrs[f"resources_assigned.{name}"]
    path = Path(world.daemon.priv, "resourcedef")
    if (path.read_text(errors="replace") if path.exists() else "") != store.definitions(world):
        world.record(Unmodelled("a resourcedef file that was edited by hand"))
        store.publish_resources(world)


@functools.lru_cache(maxsize=64)
def _vet_version(world: World, host: str, _changed: int) -> None:
    for key in sorted(world.read_conf(host).keys() - _CONF_KEYS):
        world.record(Unmodelled(f"{key} in pbs.conf"))


def vet_conf(world: World, host: str) -> None:
    """Report, once for each edit, what a host's ``pbs.conf`` has that is not modelled."""
    with contextlib.suppress(FileNotFoundError):
        _vet_version(world, host, os.stat(world.layout.conf(host)).st_mtime_ns)


async def start(world: World, daemon: Daemon, args: Sequence[str] = ()) -> None:
    conf = world.read_conf(daemon.host)
    vet_conf(world, daemon.host)
    routers = [conf.get(f"PBS_{kind}_ROUTERS", "") for kind in ("LEAF", "COMM")]
    for router in values.items(",".join(filter(None, routers))):
        if world.layout.find_host(router.removesuffix(":17001")) not in world.comms or (
            ":" in router.removesuffix(":17001")
        ):
            world.record(Unmodelled("a router in pbs.conf that is no pbs_comm"))
    environment = Path(world.layout.pbs_home(daemon.host), "pbs_environment")
    if not environment.exists() or environment.read_text(errors="replace") != ENVIRONMENT:
        world.record(Unmodelled("a changed pbs_environment"))
    if daemon.kind == "mom" and "-p" not in args:
        await _write_off(world, daemon, statuses.REQUEUED)
    if daemon.pid:
        return
    daemon.log.microseconds = conf.get("PBS_LOG_HIGHRES_TIMESTAMP") == "1"
    await _spawn(world, daemon, args, conf.get("PBS_CORE_LIMIT", "0"))
    daemon.awake.set()
    _open_log(daemon)
    source = daemon.log.source
    if daemon.kind == "mom":
        daemon.mock = "-m" in args
        mom_config.load(world, daemon)
        _say(daemon, source, f"Mom pid = {daemon.pid} ready, using ports {_PORTS}")
    elif daemon.kind == "sched":
        sched_config.load(world)
        _say(daemon, "sched_main", f"{world.layout.exec}/sbin/pbs_sched startup pid {daemon.pid}")
        if world.waiting:
            world.want_cycle()
    elif daemon.kind == "comm":
        daemon.log.append(f"0c06;{source};TPP;{source}(Thread 0);Thread ready")
    else:
        _recover(world)
        world.want_cycle()
        _say(daemon, source, f"Server pid = {daemon.pid} ready;  using ports {_PORTS}")
    _hear_all(world, daemon)


async def send_signal(world: World, daemon: Daemon, number: int) -> None:
    """Signal a daemon, and return when that has had its effect."""
    if number == signal.SIGHUP and daemon.awake.is_set():
        reload(world, daemon)
        return
    ends = number == signal.SIGKILL or (
        daemon.awake.is_set() and number in (signal.SIGTERM, signal.SIGINT, *_CRASHES)
    )
    with contextlib.suppress(ProcessLookupError):
        os.kill(daemon.pid, number)
    if ends:
        await daemon.gone.wait()
    elif number == signal.SIGSTOP:
        daemon.awake.clear()
    elif number == signal.SIGCONT and not daemon.awake.is_set():
        daemon.awake.set()
        _hear_all(world, daemon)


async def stop(world: World, daemon: Daemon) -> None:
    for number in (signal.SIGCONT, signal.SIGTERM):
        if daemon.pid:
            await send_signal(world, daemon, number)
