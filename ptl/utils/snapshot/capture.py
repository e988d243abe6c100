"""``PBSSnapUtils``: taking a snapshot of one host."""

from __future__ import annotations

import functools
import logging
import os
import re
import shutil
import time
from pathlib import Path

from ptl.lib.cluster import crashes
from ptl.lib.cluster.current import get_host
from ptl.lib.core import constants as c
from ptl.lib.core import snapshots as s
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode, encode
from ptl.utils.snapshot import contents
from ptl.utils.snapshot.facts import site_facts
from ptl.utils.snapshot.folder import Folder, new_name, pack, unused
from ptl.utils.snapshot.reader import Found, Reader

logger = logging.getLogger(__name__)

_SYSTEM_SECONDS = 60
_CORE = re.compile(r"(vg)?core(\.\d\S*|\.pbs\S*|_\d+)?")
_PASSWORD = "db_password"
#: How commands fail when there is merely nothing to list.
_NOTHING = re.compile(r"no node list|No Active \w+s", re.IGNORECASE)
_NO_HISTORY = "not configured to maintain job history"


def _days(days: int | None, name: str) -> int:
    if int(days or 0) < 0:
        raise ValueError(f"{name} is a number of days, and cannot be {days}")
    return int(days or 0)


def _is_core(file: Found) -> bool:
    return bool(_CORE.fullmatch(os.path.basename(file.name)))


class PBSSnapUtils:
    """Captures a host, by default this one, in a new folder in ``out_dir``. It only reads PBS.

    ``acct_logs`` and ``daemon_logs`` count days. Each ``capture_*`` returns the folder or, with
    ``create_tar``, the archive that ``finalize`` leaves in its place. The file ``log_path`` is
    copied in at the end. ``ask_server=False`` leaves out the output of PBS's commands, unless
    the host is the server's.
    """

    def __init__(
        self,
        out_dir: str | os.PathLike[str],
        basic: bool | None = None,
        acct_logs: int | None = None,
        daemon_logs: int | None = None,
        create_tar: bool = False,
        log_path: str | os.PathLike[str] | None = None,
        with_sudo: bool = False,
        *,
        hostname: str | None = None,
        ask_server: bool = True,
    ) -> None:
        if not os.path.isdir(out_dir):
            raise ValueError(f"{out_dir} is not a folder")
        self.basic = bool(basic)
        self.num_acct_logs = _days(acct_logs, "acct_logs")
        self.num_daemon_logs = _days(daemon_logs, "daemon_logs")
        self.create_tar = create_tar
        self.log_path = log_path
        self.finalized = False
        self.server_info, self.job_info = dict(contents.SERVER), dict(contents.JOBS)
        self.node_info, self.comm_info = dict(contents.NODES), dict(contents.COMMS)
        self.hook_info, self.sched_info = dict(contents.HOOKS), dict(contents.SCHEDULERS)
        self.resv_info, self.core_info = dict(contents.RESERVATIONS), dict(contents.CORES)
        self.sys_info = dict(contents.SYSTEM)
        host = get_host(hostname)
        try:
            self._conf = host.read_conf()
            self.pbs_home, self.pbs_exec = self._conf["PBS_HOME"], self._conf["PBS_EXEC"]
        except OSError as error:
            problem = f"cannot read {host.conf_file}: {error.strerror}"
            raise ClusterError(f"{host.name}: {problem}") from None
        except KeyError as error:
            raise ClusterError(f"{host.name}: {host.conf_file} lacks {error.args[0]}") from None
        self._mom_home = self._conf.get("PBS_MOM_HOME", self.pbs_home)
        self._serves = self._conf.get("PBS_START_SERVER") == "1"
        self._ask_server = ask_server or self._serves
        self._began = time.time()
        self._folder = Folder(unused(Path(out_dir).absolute(), new_name()))
        self.snapdir = str(self._folder.path)
        self.outtar_path = f"{self.snapdir}.tgz"
        try:
            self._reader = Reader(host, self._folder, with_sudo)
        except BaseException:
            self._folder.path.rmdir()
            raise

    def __enter__(self) -> PBSSnapUtils:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        if kind is None and os.path.isdir(self.snapdir):
            self.finalize()

    def leave_out(self, name: str, reason: str) -> None:
        """Add to the snapshot's list of what it lacks."""
        self._reader.leave_out(name, reason)

    @property
    def _result(self) -> str:
        return self.outtar_path if self.create_tar else self.snapdir

    @functools.cached_property
    def _answers(self) -> bool:
        """Whether the server is to be asked, and answers."""
        if not self._ask_server:
            return False
        result = self._reader.run([f"{self.pbs_exec}/bin/qstat", "-Bf"])
        if result.rc:
            self._reader.leave_out("the output of PBS's commands", " ".join(result.err))
        elif not self._reader.privileged:
            reason = "PBS hides some from all but managers; run as root, or with --with-sudo"
            self._reader.leave_out("perhaps some attributes and jobs", reason)
        return not result.rc

    def _ask(self, part: contents.Part) -> None:
        """Save the commands' output. One that fails leaves no file, which would mean "none"."""
        for key, (path, argv) in part.items():
            if argv and (key in contents.BASIC or not self.basic) and self._answers:
                logger.info("capturing %s", path)
                result = self._reader.run([f"{self.pbs_exec}/{argv[0]}", *argv[1:]])
                said = " ".join(result.err)
                if not result.rc or _NOTHING.search(said):
                    self._folder.write(path, result.stdout)
                elif _NO_HISTORY not in said:
                    self._reader.leave_out(path, said or f"exit status {result.rc}")

    def _copy_priv(self, source: str, target: str, *tests: str) -> bool:
        def wanted(file: Found) -> bool:
            return not _is_core(file) and file.name != _PASSWORD

        return self._reader.copy_folder(source, target, wanted, *tests)

    def _copy_logs(self, name: str, home: str | None = None) -> None:
        self._reader.copy_logs(f"{home or self.pbs_home}/{name}", name, self.num_daemon_logs)

    def _copy_accounting(self) -> None:
        source = f"{self.pbs_home}/{s.ACCT_LOGS_PATH}"
        self._reader.copy_logs(source, s.ACCT_LOGS_PATH, self.num_acct_logs)

    @functools.cached_property
    def _schedulers(self) -> dict[str, tuple[str, str]]:
        """Each scheduler's own folder and its logs, by the end of their names in the snapshot."""
        home = self.pbs_home
        if not self._answers:
            argv = [
                "find",
                f"{home}/",
                "-maxdepth",
                "1",
                "-name",
                "sched_priv*",
                "-printf",
                r"%f\n",
            ]
            ends = [name.removeprefix("sched_priv") for name in self._reader.run(argv).out]
            return {end: (f"{home}/sched_priv{end}", f"{home}/sched_logs{end}") for end in ends}
        listing = self._reader.run([f"{self.pbs_exec}/bin/qmgr", "-c", "list sched"]).stdout
        found = {}
        for each in parse_status(decode(listing), c.SCHED) or [{"id": "default"}]:
            # Before there could be several, the one scheduler was named after its host.
            end = f"_{each['id']}" if each["id"] != "default" and "sched_priv" in each else ""
            priv, logs = f"{home}/sched_priv{end}", f"{home}/sched_logs{end}"
            found[end] = (each.get("sched_priv", priv), each.get("sched_log", logs))
        return found

    def _copy_scheduler_logs(self) -> None:
        for end, (_, logs) in self._schedulers.items():
            self._reader.copy_logs(logs, f"sched_logs{end}", self.num_daemon_logs)

    def capture_server(self, with_svr_logs: bool = False, with_acct_logs: bool = False) -> str:
        """Capture the server, its queues and resources, and ``server_priv``."""
        self._ask(self.server_info)
        source = f"{self.pbs_home}/{s.SVR_PRIV_PATH}"
        if self.basic:
            self._reader.copy_file(f"{self.pbs_home}/{s.RSCDEF_PATH}", s.RSCDEF_PATH)
        else:
            self._copy_priv(source, s.SVR_PRIV_PATH, "-name", "accounting", "-prune", "-o")
        if self._answers and not self._serves:
            self._reader.leave_out("the server's own files", "it runs on another host: use -H")
        if with_svr_logs:
            self._copy_logs(s.SVR_LOGS_PATH)
        if with_acct_logs:
            self._copy_accounting()
        return self._result

    def capture_jobs(self) -> str:
        """Capture the jobs."""
        self._ask(self.job_info)
        return self._result

    def capture_nodes(self, with_mom_logs: bool = False) -> str:
        """Capture the nodes, and this host's ``mom_priv``."""
        self._ask(self.node_info)
        if not self.basic:
            self._copy_priv(f"{self._mom_home}/{s.MOM_PRIV_PATH}", s.MOM_PRIV_PATH)
        if with_mom_logs:
            self._copy_logs(s.MOM_LOGS_PATH, self._mom_home)
        return self._result

    def capture_comms(self, with_comm_logs: bool = False) -> str:
        """Capture the comm's logs, which are all that it has."""
        if with_comm_logs:
            self._copy_logs(s.COMM_LOGS_PATH)
        return self._result

    def capture_scheduler(self, with_sched_logs: bool = False) -> str:
        """Capture every scheduler, with its ``sched_priv``."""
        self._ask(self.sched_info)
        for end, (priv, _) in self._schedulers.items():
            if not self._copy_priv(priv, f"sched_priv{end}"):
                self._reader.leave_out(f"sched_priv{end}/", f"this host has no {priv}")
        if with_sched_logs:
            self._copy_scheduler_logs()
        return self._result

    def capture_hooks(self) -> str:
        """Capture the hooks, with their scripts and configurations."""
        self._ask(self.hook_info)
        return self._result

    def capture_reservations(self) -> str:
        """Capture the reservations."""
        self._ask(self.resv_info)
        return self._result

    def capture_datastore(self, with_db_logs: bool = False) -> str:
        """Capture the database's logs. Its data is never captured."""
        for name in ("pg_log", "log") if with_db_logs else ():
            source = f"{self.pbs_home}/{s.DATASTORE_DIR}/{name}"
            self._reader.copy_logs(source, s.PG_LOGS_PATH, self.num_daemon_logs)
        return self._result

    def capture_pbs_conf(self) -> str:
        """Capture ``pbs.conf``."""
        self._reader.copy_file(self._reader.host.conf_file, s.PBS_CONF_PATH)
        return self._result

    def capture_pbs_logs(self) -> str:
        """Capture the accounting logs and every daemon's logs."""
        self._copy_accounting()
        self._copy_logs(s.SVR_LOGS_PATH)
        self._copy_logs(s.MOM_LOGS_PATH, self._mom_home)
        self._copy_logs(s.COMM_LOGS_PATH)
        self._copy_scheduler_logs()
        return self.capture_datastore(with_db_logs=True)

    def capture_system_info(self) -> str:
        """Capture what the operating system says of itself, and ``pbs_environment``."""
        for key, (path, argv) in self.sys_info.items():
            if argv is None:
                self._reader.copy_file(f"{self.pbs_home}/pbs_environment", path)
                continue
            logger.info("capturing %s", path)
            program = f"{self.pbs_exec}/{argv[0]}" if "/" in argv[0] else argv[0]
            more = [self._reader.host.name] * (key == s.PBS_HOSTN_OUT)
            result = self._reader.run([program, *argv[1:], *more], _SYSTEM_SECONDS)
            self._folder.write(path, result.stdout + result.stderr)
        return self._result

    def _capture_cores(self) -> None:
        places = {f"{self._mom_home}/{s.MOM_PRIV_PATH}": s.MOM_PRIV_PATH}
        places |= {f"{self.pbs_home}/{s.SVR_PRIV_PATH}": s.SVR_PRIV_PATH}
        places |= {priv: f"sched_priv{end}" for end, (priv, _) in self._schedulers.items()}
        seen = set()
        for source, name in [*places.items(), (self.pbs_home, "misc")]:
            tests = ("-maxdepth", "3", "-name", "*core*")
            for core in filter(_is_core, self._reader.find(source, s.CORE_DIR, *tests) or ()):
                if (path := f"{source}/{core.name}") not in seen:
                    seen.add(path)
                    summary, whole = crashes.backtrace(self._reader.host, path)
                    self._folder.write(f"{s.CORE_DIR}/{name}/{core.name}", encode(whole or summary))

    def capture_all(self) -> str:
        """Capture every part, backtraces of core files, and ``site.json``."""
        self.capture_server()
        self.capture_scheduler()
        self.capture_jobs()
        self.capture_nodes()
        self.capture_hooks()
        self.capture_reservations()
        self.capture_pbs_conf()
        self.capture_pbs_logs()
        if not self.basic:
            self.capture_system_info()
            if self._reader.privileged:
                self._capture_cores()
            if self._ask_server:
                self._folder.write(s.SITE_PATH, site_facts(self._reader, self._folder.path))
        return self._result

    def finalize(self) -> None:
        """Add the time, the log and the list of what is missing; with ``create_tar``, pack it."""
        if self.finalized:
            return
        self._folder.write(s.CTIME_PATH, encode(str(self._began)))
        if self.log_path:
            self._folder.write(s.LOG_PATH, Path(self.log_path).read_bytes())
        if not self.basic:  # whose list of files is fixed
            self._folder.list_left_out()
        if self.create_tar:
            pack(self._folder.path, Path(self.outtar_path), self._folder.path.name)
            shutil.rmtree(self.snapdir)
        self.finalized = True
