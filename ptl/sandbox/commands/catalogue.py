"""Every program in ``PBS_EXEC``, and what the sandbox does for it."""

from collections.abc import Awaitable, Callable

from ptl.sandbox import daemons
from ptl.sandbox.commands import alps, waiting
from ptl.sandbox.commands.admin import pbsnodes, qmgr, services, switches
from ptl.sandbox.commands.call import Call, Exit, ServerDown
from ptl.sandbox.commands.jobs import actions, qselect, qstat, qsub
from ptl.sandbox.layout import VERSION
from ptl.sandbox.model.errors import Unmodelled

_COMMANDS: dict[str, Callable[[Call], Awaitable[int]]] = {
    "qsub": qsub.qsub,
    "qstat": qstat.qstat,
    "qselect": qselect.qselect,
    "qmgr": qmgr.qmgr,
    "pbsnodes": pbsnodes.pbsnodes,
    **dict.fromkeys(("qenable", "qdisable", "qstart", "qstop"), switches.switch_queue),
    "qdel": actions.qdel,
    "qalter": actions.qalter,
    "qhold": actions.qhold,
    "qrls": actions.qhold,
    "qsig": actions.qsig,
    "qmove": actions.qmove,
    "qrerun": actions.qrerun,
    "qrun": actions.qrun,
    "qmsg": actions.qmsg,
    "qorder": actions.qorder,
    "qterm": services.qterm,
    "pbs_rstat": services.pbs_rstat,
    **dict.fromkeys(("pbs_server", "pbs_server.bin", "pbs_sched"), services.start_daemon),
    **dict.fromkeys(("pbs_mom", "pbs_comm"), services.start_daemon),
    "pbs_init.d": services.init_script,
    "apstat": alps.apstat,
    "signal": services.signal_processes,
    "hurry": waiting.hurry,
    "rest": waiting.rest,
}
_FEATURES = {
    **dict.fromkeys(("pbs_rsub", "pbs_rdel", "pbs_ralter"), "reservations"),
    "pbsfs": "fairshare",
}
_NO_SERVER = "{name}: cannot connect to server {server} (errno=15010)", 15010
#: Some commands cut the server's name short.
_CUT = "{name}: cannot connect to server {server:.7} (errno=15010)", 15010
_WITHOUT_SERVER = {
    **dict.fromkeys(
        ("qselect", "qalter", "qhold", "qrls", "qsig", "qrerun", "qmove", "qmsg"), _CUT
    ),
    "qorder": (_CUT[0], 1),
    **dict.fromkeys(
        ("qrun", "qenable", "qdisable", "qstart", "qstop"),
        ("{name}: could not connect to server  (15010)", 2),
    ),
    "qstat": (_NO_SERVER[0], 255),
    "qmgr": ("qmgr: cannot connect to server ", 3),
    "qdel": ("Couldn't connect to cluster: {server}", 15010),
    "pbsnodes": ("pbsnodes: cannot connect to server {server}, error=15010", 1),
    "pbs_rstat": ("pbs_rstat: cannot connect to server (errno=15010)", 15010),
}

#: The exit status of a command that is not modelled, and of one that met a fault in the sandbox.
UNMODELLED_STATUS = 125


async def run(call: Call) -> int:
    """Run a command, and return its exit status."""
    try:
        if call.args == ["--version"]:
            call.print(f"pbs_version = {VERSION}")
            return 0
        if call.name not in _COMMANDS:
            raise Unmodelled(_FEATURES.get(call.name, f"the command {call.name}"))
        daemons.vet_conf(call.world, call.host)
        return await _COMMANDS[call.name](call)
    except Exit as ending:
        if ending.message:
            call.complain(ending.message)
        return ending.status
    except ServerDown:
        message, status = _WITHOUT_SERVER.get(call.name, _NO_SERVER)
        call.complain(
            "Connection refused\n" + message.format(name=call.name, server=call.world.host)
        )
        return status
    except (EOFError, ConnectionError):
        return 1
    except Exception as error:
        call.complain(f"{call.name}: {call.world.record(error)}")
        return UNMODELLED_STATUS
