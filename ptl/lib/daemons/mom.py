"""``MoM``: the daemon that runs jobs on a host."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from ptl.lib.core.constants import HOOK
from ptl.lib.core.ifl import MGR_CMD_IMPORT, MGR_CMD_SET
from ptl.lib.core.log import INFOCLI2
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.daemons.mom_vnodes import MomVnodes
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.registry import get_host
from ptl.lib.hosts.temporaries import make_file
from ptl.lib.objects import cray
from ptl.lib.objects.job import sleep_command

User = PbsUser | str | None

_OLDEST_BASH = (4, 2, 46)
_CGROUPS_HOOK = "pbs_cgroups"


class MoM(MomVnodes):
    """A MoM of ``server`` on the host ``name``, by default the one that tests run on."""

    def __init__(
        self,
        server: Any,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        db_access: Any = None,
        pbs_conf: Mapping[str, str] | None = None,
        platform: str | None = None,
    ) -> None:
        super().__init__(
            name, attrs, None, pbsconf_file, snapmap, snap or db_access, pbs_conf, platform
        )
        self.server = server

    # The host.

    @property
    def sleep_cmd(self) -> str:
        """The program that job scripts should sleep with."""
        return sleep_command(self._host)

    def is_cray(self) -> bool:
        """Tell whether the host is part of a Cray, or of the ALPS simulator."""
        return self.platform in cray.PLATFORMS

    def is_shasta(self) -> bool:
        """Tell whether the host is part of a Shasta system."""
        return self.platform == "shasta"

    def is_only_linux(self) -> bool:
        """Tell whether the host is plain Linux."""
        return self.platform == "linux"

    def check_mom_bash_version(self) -> bool:
        """Tell whether the host's bash is 4.2.46 or later."""
        text = " ".join(self._run(["bash", "--version"]).out[:1])
        version = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
        return version is not None and tuple(map(int, version.groups())) >= _OLDEST_BASH

    def is_proc_suspended(self, pid: int | str | None = None) -> bool:
        """Tell whether a process and its children are all stopped."""
        number = int(pid or 0)
        family = [p for p in self._host.processes() if number in (p.pid, p.ppid) and p.state != "Z"]
        return bool(family) and all(p.state == "T" for p in family)

    def printjob(self, job_id: str | None = None) -> dict[str, Any] | None:
        """Run ``printjob`` on the MoM's copy of a job; return ``rc``, ``out`` and ``err``."""
        if job_id is None:
            return None
        argv = [self._exec("bin/printjob"), f"{self._priv_dir}/jobs/{job_id}.JB"]
        result = self._run(argv, user=ROOT)
        return {"rc": result.rc, "out": result.out, "err": result.err}

    def enable_cgroup_cset(self) -> None:
        """Have the cgroups hook make a vnode for each NUMA node, and restart the MoM."""
        source = self.server._home(f"server_priv/hooks/{_CGROUPS_HOOK}.CF")
        settings = json.loads(self.server._host.read(source, user=ROOT))
        settings |= {"vnode_per_numa_node": True, "use_hyperthreads": True}
        path = make_file(
            self.server._host, encode(json.dumps(settings)), mode=0o644, suffix=".json"
        )
        content = {"content-type": "application/x-config", "content-encoding": "default"}
        self.server.manager(MGR_CMD_IMPORT, HOOK, content | {"input-file": path}, _CGROUPS_HOOK)
        self.server.manager(MGR_CMD_SET, HOOK, {"enabled": "True"}, _CGROUPS_HOOK)
        self.log_match(f"{_CGROUPS_HOOK}.CF;copy hook-related file request received")
        self.restart()

    def revert_mom_pbs_conf(self, primary_server: Any, vals_to_set: Mapping[str, Any]) -> None:
        """Point ``pbs.conf`` at the server, add these settings, and restart if that changed it."""
        found = self._host.read_conf(self.pbs_conf_file)
        wanted = {"PBS_START_MOM": "1"} | {key: str(value) for key, value in vals_to_set.items()}
        if found.get("PBS_SERVER", "").partition(".")[0] != primary_server.shortname:
            wanted.setdefault("PBS_SERVER", primary_server.hostname)
        if found | wanted != found:
            self.du.set_pbs_config(self.hostname, fin=self.pbs_conf_file, confs=wanted)
            self.pbs_conf = found | wanted
            self.restart()

    # Files on the host. These are ``DshUtils``' methods of the same names.

    def get_formed_path(self, *argv: str) -> str:
        """Join the parts of a path."""
        return posixpath.join(*argv)

    def isfile(self, path: str | None = None, sudo: bool = False, runas: User = None) -> bool:
        """Tell whether a file exists."""
        return self.du.isfile(self.hostname, path=path, sudo=sudo, runas=runas)

    def listdir(
        self, path: str | None = None, sudo: bool = False, runas: User = None, fullpath: bool = True
    ) -> list[str]:
        """Return what a folder holds; nothing, if it is missing."""
        return self.du.listdir(self.hostname, path, sudo=sudo, runas=runas, fullpath=fullpath) or []

    def cat(
        self,
        filename: str | None = None,
        sudo: bool = False,
        runas: User = None,
        logerr: bool = True,
        level: int = INFOCLI2,
        option: str | None = None,
    ) -> dict[str, Any]:
        """Read a file; return ``rc``, ``out`` and ``err``."""
        return self.du.cat(self.hostname, filename, sudo, runas, logerr, level, option)

    def rm(
        self,
        path: Any = None,
        sudo: bool = False,
        runas: User = None,
        recursive: bool = False,
        force: bool = False,
        logerr: bool = True,
        as_script: bool = False,
    ) -> Any:
        """Remove a path or a list of them."""
        return self.du.rm(
            self.hostname, path, sudo, runas, recursive, force, logerr=logerr, as_script=as_script
        )

    # Staging. Each ``info`` may give a ``hostname``, and a ``prefix`` and ``suffix`` for the file.

    def _staged_file(self, info: Mapping[str, str], default_host: str, owner: User) -> str:
        names: dict[str, Any] = {key: info[key] for key in ("prefix", "suffix") if key in info}
        host = get_host(info.get("hostname") or default_host)
        return make_file(host, user=user_name(owner), mode=0o644, **names)

    def create_and_format_stagein_path(
        self, storage_info: Mapping[str, str] | None = None, asuser: User = None
    ) -> str:
        """Make a file to stage in, by default on the server's host; return ``stagein``'s value."""
        storage = (storage_info or {}).get("hostname") or self.server.hostname
        source = self._staged_file(storage_info or {}, storage, asuser)
        return f"{self._staged_file({}, self.hostname, asuser)}@{storage}:{source}"

    def create_and_format_stageout_path(
        self,
        execution_info: Mapping[str, str] | None = None,
        storage_info: Mapping[str, str] | None = None,
        asuser: User = None,
    ) -> str:
        """Make a file to stage out, by default on this host; return ``stageout``'s value."""
        storage = (storage_info or {}).get("hostname") or self.server.hostname
        source = self._staged_file(execution_info or {}, self.hostname, asuser)
        return f"{source}@{storage}:{self._staged_file(storage_info or {}, storage, asuser)}"
