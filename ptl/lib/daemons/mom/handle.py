"""``MoM``: the handle on the daemon that runs jobs on a host, put together from its parts."""

import functools
import json
import posixpath
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.current import get_host
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.files import default_mom_config
from ptl.lib.core.constants import HOOK
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.ifl import MGR_CMD_IMPORT, MGR_CMD_SET
from ptl.lib.core.log import INFOCLI2
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.daemons.earlier import or_host_first
from ptl.lib.daemons.forwarding import forward
from ptl.lib.daemons.mom.config import Config
from ptl.lib.daemons.mom.vnodes import Vnodes
from ptl.lib.daemons.service import PBSService, refuse_database, sources
from ptl.lib.daemons.versions import program_version
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import CRAY_PLATFORMS, ROOT
from ptl.lib.objects.job import sleep_command

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

User = PbsUser | str | None

_OLDEST_BASH = (4, 2, 46)
_CGROUPS_HOOK = "pbs_cgroups"


class MoM(PBSService):
    """A MoM of ``server`` on the host ``name``, by default the one that tests run on."""

    _daemon: MomDaemon
    #: Set to False, the reset leaves this MoM's files alone.
    revert_to_default = True

    @or_host_first("name", "attrs", "pbsconf_file", "snapmap", "snap", "server", "db_access")
    def __init__(
        self,
        server: "Server",
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        db_access: Any = None,
        pbs_conf: Mapping[str, str] | None = None,
        platform: str | None = None,
    ) -> None:
        refuse_database(db_access)
        snapmap, snap = sources(server, snapmap, snap)
        super().__init__(name, attrs, None, pbsconf_file, snapmap, snap, pbs_conf, platform)
        self.server = server
        if server is not None:
            own = self._cluster.daemons.get(ServerDaemon, server.hostname, server.pbs_conf_file)
            self._daemon.connection = own.connection
        self._config = Config(self, self._daemon)
        self._vnodes = Vnodes(self, self._daemon)

    def _find(self, conf_file: str | None) -> MomDaemon:
        return self._cluster.daemons.get(MomDaemon, self.hostname, conf_file)

    parse_config = forward("_config", Config.parse_config)
    add_config = forward("_config", Config.add_config)
    unset_mom_config = forward("_config", Config.unset_mom_config)
    apply_config = forward("_config", Config.apply_config)
    action = forward("_config", Config.action)
    add_checkpoint_abort_script = forward("_config", Config.add_checkpoint_abort_script)
    add_restart_script = forward("_config", Config.add_restart_script)
    add_mom_dyn_res = forward("_config", Config.add_mom_dyn_res)
    cleanup_files = forward("_config", Config.cleanup_files)
    create_pelog = forward("_config", Config.create_pelog)
    prologue = forward("_config", Config.prologue)
    epilogue = forward("_config", Config.epilogue)
    has_pelog = forward("_config", Config.has_pelog)
    has_prologue = forward("_config", Config.has_prologue)
    has_epilogue = forward("_config", Config.has_epilogue)
    delete_pelog = forward("_config", Config.delete_pelog)

    create_vnode_def = forward("_vnodes", Vnodes.create_vnode_def)
    create_vnodes = forward("_vnodes", Vnodes.create_vnodes)
    delete_vnodes = forward("_vnodes", Vnodes.delete_vnodes)
    insert_vnode_def = forward("_vnodes", Vnodes.insert_vnode_def)
    has_vnode_defs = forward("_vnodes", Vnodes.has_vnode_defs)
    get_vnode_def = forward("_vnodes", Vnodes.get_vnode_def)
    delete_vnode_defs = forward("_vnodes", Vnodes.delete_vnode_defs)
    is_cpuset_mom = forward("_vnodes", Vnodes.is_cpuset_mom)
    skipTest = forward("_vnodes", Vnodes.skipTest)
    check_mem_request = forward("_vnodes", Vnodes.check_mem_request)
    check_ncpus_request = forward("_vnodes", Vnodes.check_ncpus_request)
    set_node_attrib = forward("_vnodes", Vnodes.set_node_attrib)

    @property
    def configd(self) -> str:
        """The folder of the vnode definitions."""
        return self._daemon.configd

    @functools.cached_property
    def dflt_config(self) -> dict[str, Any]:
        """The directives that the reset leaves in ``config``."""
        return default_mom_config(self._daemon, self.platform)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The directives as last read or written. ``apply_config`` writes changes to them."""
        return self._config.parse_config()

    def signal(self, sig: str) -> dict[str, Any]:
        """Send a signal, such as ``"-HUP"``; return the ``rc``, ``out`` and ``err`` of ``kill``."""
        if str(sig).upper().endswith("STOP"):
            # A MoM that is frozen with hook files on their way is sent them for ever.
            self._cluster.settling.wait(starts=False)
        return super().signal(sig)

    def _catch_up(self) -> None:
        vars(self).pop("config", None)

    def revert_to_defaults(self, delvnodedefs: bool = True) -> bool:
        """Put back the default ``config``; remove the scripts and the vnode definitions.

        The MoM is left running, in the run's mode. It is restarted only if a HUP will not do.
        """
        config = self.dflt_config if self.revert_to_default else None
        self._cluster.baseline.mom(self._daemon, config, keep_vnodes=not delvnodedefs)
        self._catch_up()
        return True

    def pbs_version(self) -> str:
        """Return the MoM's version."""
        return program_version(self._daemon)

    version = property(pbs_version, doc="The MoM's version.")

    # The host.

    @property
    def sleep_cmd(self) -> str:
        """The program that job scripts should sleep with."""
        return sleep_command(self._daemon.host)

    def is_cray(self) -> bool:
        """Tell whether the host is part of a Cray, or of the ALPS simulator."""
        return self.platform in CRAY_PLATFORMS

    def is_shasta(self) -> bool:
        """Tell whether the host is part of a Shasta system."""
        return self.platform == "shasta"

    def is_only_linux(self) -> bool:
        """Tell whether the host is plain Linux."""
        return self.platform == "linux"

    def check_mom_bash_version(self) -> bool:
        """Tell whether the host's bash is 4.2.46 or later."""
        text = " ".join(self._daemon.run(["bash", "--version"]).out[:1])
        version = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
        return version is not None and tuple(map(int, version.groups())) >= _OLDEST_BASH

    def is_proc_suspended(self, pid: int | str | None = None) -> bool:
        """Tell whether a process and its children are all stopped."""
        number = int(pid or 0)
        family = [
            p for p in self._daemon.host.processes() if number in (p.pid, p.ppid) and p.state != "Z"
        ]
        return bool(family) and all(p.state == "T" for p in family)

    def printjob(self, job_id: str | None = None) -> dict[str, Any] | None:
        """Run ``printjob`` on the MoM's copy of a job; return ``rc``, ``out`` and ``err``."""
        if job_id is None:
            return None
        argv = [self._daemon.program("bin/printjob"), f"{self._daemon.priv_dir}/jobs/{job_id}.JB"]
        result = self._daemon.run(argv, user=ROOT)
        return {"rc": result.rc, "out": result.out, "err": result.err}

    def enable_cgroup_cset(self) -> None:
        """Have the cgroups hook make a vnode for each NUMA node, and restart the MoM."""
        server, host = self.server, get_host(self.server.hostname)
        source = f"{server.pbs_conf['PBS_HOME']}/server_priv/hooks/{_CGROUPS_HOOK}.CF"
        settings = json.loads(host.read(source, user=ROOT))
        settings |= {"vnode_per_numa_node": True, "use_hyperthreads": True}
        make = self._daemon.context.temporaries.make
        path = make(host, encode(json.dumps(settings)), mode=0o644, suffix=".json")
        content = {"content-type": "application/x-config", "content-encoding": "default"}
        self.server.manager(MGR_CMD_IMPORT, HOOK, content | {"input-file": path}, _CGROUPS_HOOK)
        self.server.manager(MGR_CMD_SET, HOOK, {"enabled": "True"}, _CGROUPS_HOOK)
        self.log_match(f"{_CGROUPS_HOOK}.CF;copy hook-related file request received")
        self.restart()

    def revert_mom_pbs_conf(self, primary_server: "Server", vals_to_set: Mapping[str, Any]) -> None:
        """Point ``pbs.conf`` at the server, add these settings, and restart if that changed it."""
        found = self._daemon.host.read_conf(self.pbs_conf_file)
        wanted = {"PBS_START_MOM": "1"} | {key: str(value) for key, value in vals_to_set.items()}
        if short_name(found.get("PBS_SERVER", "")) != primary_server.shortname:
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
        return self._daemon.context.temporaries.make(
            host, user=user_name(owner), mode=0o644, **names
        )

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


def get_mom_obj(
    server: "Server",
    name: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    pbsconf_file: str | None = None,
    snapmap: Mapping[Any, Any] | None = None,
    snap: str | None = None,
    db_access: Any = None,
    pbs_conf: Mapping[str, str] | None = None,
    platform: str | None = None,
) -> MoM:
    """Return a ``MoM``: on Linux there is only the one kind."""
    return MoM(server, name, attrs, pbsconf_file, snapmap, snap, db_access, pbs_conf, platform)
