"""Laying out a sandbox's files: ``PBS_EXEC``, each host's ``pbs.conf`` and ``PBS_HOME``, homes."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ptl.lib.formats.config.pbs_conf import format_conf
from ptl.lib.formats.config.sched_config import for_cray
from ptl.sandbox.craysim import APRUN
from ptl.sandbox.layout import ENVIRONMENT, Layout, Shape
from ptl.sandbox.sched import config

_PROGRAMS = {
    "bin": """
        mpiexec pbs_attach pbs_hostn pbs_python pbs_ralter pbs_rdel pbs_release_nodes pbs_remsh
        pbs_rstat pbs_rsub pbs_tclsh pbs_tmrsh pbs_topologyinfo pbsdsh pbsnodes printjob qalter
        qdel qdisable qenable qhold qmgr qmove qmsg qorder qrerun qrls qrun qselect qsig qstart
        qstat qstop qsub qterm tracejob
    """,
    "sbin": """
        pbs_comm pbs_dataservice pbs_ds_password pbs_iff pbs_mom pbs_probe pbs_rcp pbs_sched
        pbs_server pbs_server.bin pbs_snapshot pbsfs
    """,
    "libexec": "pbs_habitat pbs_init.d pbs_postinstall",
}
#: Commands that would reach past the sandbox, or that know of real hosts and users only.
SHIMS = """
    chgrp chown getent groupadd hostname id ifconfig ip iptables killall man mount pkill reboot scp
    service shutdown ssh su sudo systemctl umount useradd userdel usermod whoami
"""
_FOLDERS = {
    "server": "server_logs server_priv/accounting server_priv/hooks sched_logs sched_priv",
    "mom": "aux mom_logs mom_priv/hooks mom_priv/jobs undelivered",
    "comm": "comm_logs server_priv",
}
_SLEEP = '[ "$1" = -1 ] && set -- infinity\nexec sleep "$@"'
_SCHEDULER_FILES = {"sched_config": config.DEFAULT} | dict.fromkeys(config.OTHER_FILES, "")
_NO_MODULE = """\
from ptl.lib.core.errors import NotModelled
from ptl.sandbox.layout import ENVIRONMENT, Layout

raise NotModelled(Layout({root!r}).report("PBS's Python modules outside hooks"))
"""


def _write(path: str, text: str, mode: int = 0o644) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    os.chmod(path, mode)


def _script(path: str, body: str) -> None:
    _write(path, f"#!/bin/sh\n{body}\n", 0o755)


def _dispatcher(layout: Layout, module: str, folder: str, names: str) -> None:
    """Make commands that each run a module of this package with the command's name."""
    target = f"{layout.root}/{module}"
    if not os.path.exists(target):
        words = [sys.executable, "-IS", str(Path(__file__).with_name(f"{module}.py")), layout.root]
        # Other shells drop exported functions from the environment, which ``qsub -V`` sends.
        shell = shutil.which("bash", path=os.defpath) or "/bin/sh"
        _write(target, f'#!{shell}\nexec {shlex.join(words)} "${{0##*/}}" "$@"\n', 0o755)
    os.makedirs(folder, exist_ok=True)
    for name in names.split():
        os.link(target, f"{folder}/{name}")


def _install_exec(layout: Layout, shape: Shape) -> None:
    for folder, names in _PROGRAMS.items():
        _dispatcher(layout, "client", f"{layout.exec}/{folder}", names)
    _script(f"{layout.exec}/bin/pbs_sleep", _SLEEP)
    if shape.platform == "craysim":
        _dispatcher(layout, "client", f"{layout.exec}/bin", "apstat")
        _script(f"{layout.exec}/bin/aprun", APRUN)
    for name, text in _SCHEDULER_FILES.items():
        _write(f"{layout.exec}/etc/pbs_{name.removesuffix('_time')}", text)
    for name in ("pbs", "pbs_ifl"):
        _write(f"{layout.exec}/lib/python/altair/{name}.py", _NO_MODULE.format(root=layout.root))


def _install_host(layout: Layout, shape: Shape, host: str) -> None:
    home = layout.pbs_home(host)
    roles = {"server": host == shape.server, "comm": host in shape.comms, "mom": host in shape.moms}
    for folder in ["spool", *(f for role in roles if roles[role] for f in _FOLDERS[role].split())]:
        os.makedirs(f"{home}/{folder}", exist_ok=True)
    conf = {
        "PBS_SERVER": shape.server,
        **{f"PBS_START_{role.upper()}": int(held) for role, held in roles.items()},
        "PBS_START_SCHED": int(roles["server"]),
        "PBS_EXEC": layout.exec,
        "PBS_HOME": home,
        "PBS_CORE_LIMIT": "unlimited",
        "PBS_LOG_HIGHRES_TIMESTAMP": 1,
    }
    _write(layout.conf(host), format_conf(conf))
    _write(f"{home}/pbs_environment", ENVIRONMENT)
    if roles["mom"]:
        _write(f"{home}/mom_priv/config", f"$clienthost {shape.server}\n")
    for name, text in _SCHEDULER_FILES.items() if roles["server"] else ():
        _write(f"{home}/sched_priv/{name}", text)
    if roles["server"] and shape.platform == "craysim":
        _write(f"{home}/sched_priv/sched_config", for_cray(config.DEFAULT))


def install(layout: Layout, shape: Shape) -> None:
    layout.save(shape)
    _install_exec(layout, shape)
    _dispatcher(layout, "shim", layout.shims, SHIMS)
    for host in shape.hosts:
        _install_host(layout, shape, host)
    for folder in (layout.tmp, f"{layout.root}/daemons", *map(layout.home, layout.groups)):
        if folder.startswith(layout.root):
            os.makedirs(folder)
    # A process takes its name from the file that it runs.
    for name in ("pbs_server.bin", "pbs_sched", "pbs_mom", "pbs_comm"):
        os.symlink("/bin/sh", f"{layout.root}/daemons/{name}")
    for path in (layout.unmodelled, layout.faults):
        _write(path, "")


def remove(layout: Layout) -> None:
    """Delete the folder, with whatever a job has made unwritable in it."""
    shutil.rmtree(layout.root, ignore_errors=True)
    if os.path.exists(layout.root):
        subprocess.run(["chmod", "-R", "u+rwX", "--", layout.root], check=False)
        shutil.rmtree(layout.root, ignore_errors=True)
