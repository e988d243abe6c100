"""A MoM's vnodes and the files that define them."""

import posixpath
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from unittest import SkipTest

from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.core.constants import NODE
from ptl.lib.core.errors import PbsMomConfigError, PtlExpectError
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.ifl import MGR_CMD_CREATE, MGR_CMD_DELETE, MGR_CMD_SET
from ptl.lib.formats.config.mom_config import format_vnodes
from ptl.lib.formats.status import Status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT

if TYPE_CHECKING:
    from ptl.lib.daemons.mom.handle import MoM

Attributes = Mapping[str, Any]
#: Takes a vnode's name, the number of vnodes, its index and the common attributes; returns its own.
AttributeFunction = Callable[[str, int, Any, dict[str, Any]], Attributes]

_NCPUS = "resources_available.ncpus"
_MEM = "resources_available.mem"
_HOST = "resources_available.host"
_CPUSET_MARKS = ("/etc/sgi-compute-node-release", "/etc/sgi-known-distributions")
_REPORT_SECONDS = 120
_SECONDS_PER_VNODE = 0.1


def lay_out(
    natural: str,
    pattern: tuple[str, str],
    attrs: Attributes,
    count: int,
    per_host: int | None,
    use_natural: bool,
    attrfunc: AttributeFunction | None,
    prefix: str,
) -> dict[str, Attributes]:
    """Return each vnode's attributes, the natural one's first. ``pattern`` surrounds an index."""
    if count == 0:
        return {prefix: attrs}
    # What ``attrfunc`` changes in place lasts to its next call, but never reaches the caller.
    common = dict(attrs)

    def own(name: str, total: int, index: Any) -> dict[str, Any]:
        return dict(attrfunc(name, total, index, common) if attrfunc else common)

    vnodes: dict[str, Attributes] = {natural: {_NCPUS: 0, _MEM: 0}}
    if use_natural:
        vnodes[natural] = own(prefix, count, "")
        count -= 1
    for index in range(count):
        name = str(index).join(pattern)
        host = {_HOST: str(index - index % per_host).join(pattern)} if per_host else {}
        vnodes[name] = host | own(name, count, index)
    return vnodes


class Vnodes:
    """Defines, makes and deletes vnodes."""

    def __init__(self, mom: "MoM", daemon: MomDaemon) -> None:
        self._mom = mom
        self._daemon = daemon
        self._cpuset: bool | None = None

    def _look(self, *asked: Any) -> list[Status]:
        return self._daemon.connection.look(*asked) if self._daemon.connection else []

    def create_vnode_def(
        self,
        name: str,
        attrs: Attributes | None = None,
        numnodes: int = 1,
        sharednode: bool = True,
        pre: str = "[",
        post: str = "]",
        usenatvnode: bool = False,
        attrfunc: AttributeFunction | None = None,
        vnodes_per_host: int = 1,
    ) -> str:
        """Return the text that defines ``name[0]``, ``name[1]``, ... See ``create_vnodes``."""
        per_host = None if sharednode else vnodes_per_host
        pattern = (name + pre, post)
        return format_vnodes(
            lay_out(
                self._mom.shortname,
                pattern,
                attrs or {},
                numnodes,
                per_host,
                usenatvnode,
                attrfunc,
                name,
            )
        )

    def create_vnodes(
        self,
        attrib: Attributes | None = None,
        num: int = 1,
        additive: bool = False,
        sharednode: bool = True,
        restart: bool = True,
        delall: bool = True,
        natvnode: str | None = None,
        usenatvnode: bool = False,
        attrfunc: AttributeFunction | None = None,
        fname: str | None = None,
        vnodes_per_host: int = 1,
        createnode: bool = True,
        expect: bool = True,
        vname: str | None = None,
    ) -> bool:
        """Give the MoM ``num`` vnodes, ``vname[0]`` and so on, and wait until they are free.

        The natural vnode gets no cpus or memory, unless ``usenatvnode`` makes it one of the
        ``num``; with ``num=0`` it gets ``attrib``.
        Without ``sharednode``, each ``vnodes_per_host`` of them pose as a host.
        ``delall`` first deletes every node of the server, other MoMs' too.
        """
        attrib = dict(attrib or {})
        if self._mom.is_cpuset_mom():
            return self._reuse_vnodes(attrib, num)
        prefix = vname or self._mom.shortname
        per_host = None if sharednode else vnodes_per_host
        vnodes = lay_out(
            self._mom.shortname,
            (f"{prefix}[", "]"),
            attrib,
            num,
            per_host,
            usenatvnode,
            attrfunc,
            prefix,
        )
        if delall and self._look(NODE, None, ["state"]):
            self._mom.server.manager(MGR_CMD_DELETE, NODE, id="@default", sudo=True)
        self._mom.insert_vnode_def(format_vnodes(vnodes), fname, additive, restart)
        natural = natvnode or self._mom.shortname
        if createnode and not self._look(NODE, natural, ["state"]):
            self._mom.server.manager(
                MGR_CMD_CREATE, NODE, self._daemon.node_attributes(natural), natural, sudo=True
            )
        if expect and num > 0:
            if not usenatvnode:
                del vnodes[self._mom.shortname]
            self._await_vnodes(vnodes, attrib)
        return True

    def _await_vnodes(self, vnodes: Mapping[str, Attributes], common: Attributes) -> None:
        """Wait for all vnodes with one request a look, and check the attributes of two."""
        late: list[str] = []

        def all_free() -> bool:
            found = self._look(NODE, None, ["state"])
            free = {node["id"] for node in found if node["state"] == "free"}
            late[:] = [name for name in vnodes if name not in free]
            return not late

        names = list(vnodes)
        seconds = _REPORT_SECONDS + len(names) * _SECONDS_PER_VNODE
        if not self._daemon.context.give_time(all_free, seconds):
            self._mom.server.expect(NODE, {"state": "free"}, id=late[0], max_attempts=1)
            raise PtlExpectError(rv=False, rc=1, msg=f"{len(late)} vnodes did not become free")
        for name in dict.fromkeys((names[0], names[-1])):
            wanted = {key: value for key, value in common.items() if vnodes[name].get(key) == value}
            self._mom.server.expect(NODE, {"state": "free"} | wanted, id=name)

    def _own_vnodes(self) -> list[dict[str, Any]]:
        """Return the status of this MoM's vnodes, the natural one aside."""
        return [
            node
            for node in self._look(NODE)
            if self._mom.shortname in map(short_name, node.get("Mom", "").split(","))
            and node["id"] not in (self._mom.shortname, self._mom.hostname)
        ]

    def delete_vnodes(self) -> None:
        """Delete this MoM's vnodes from the server, all but the natural one."""
        if names := [node["id"] for node in self._own_vnodes()]:
            self._mom.server.manager(MGR_CMD_DELETE, NODE, id=names, sudo=True)

    # Definition files.

    def _definitions(self, *arguments: str) -> list[str]:
        result = self._daemon.run(
            [self._daemon.program("sbin/pbs_mom"), "-s", *arguments], user=ROOT
        )
        if result.rc:
            raise PbsMomConfigError(rv=False, rc=result.rc, msg=result.err or result.out)
        return result.out

    def insert_vnode_def(
        self, vdef: str, fname: str | None = None, additive: bool = False, restart: bool = True
    ) -> None:
        """Install a vnode definition, in place of the others unless ``additive``."""
        if not additive:
            self._mom.delete_vnode_defs()
        # The MoM reads definitions in the order of their names.
        name = fname or f"pbs_vnode_{time.time_ns()}.def"
        self._definitions(
            "insert",
            name,
            self._daemon.context.temporaries.make(self._daemon.host, encode(vdef), user=ROOT),
        )
        if restart:
            self._mom.restart()

    def has_vnode_defs(self) -> bool:
        """Tell whether any vnode definition is installed."""
        return bool(self._daemon.definitions())

    def get_vnode_def(self, vnodefile: str | None = None) -> str | None:
        """Return the text of a definition, given by name or path."""
        if vnodefile is None:
            return None
        return decode(
            self._daemon.host.read(posixpath.join(self._daemon.configd, vnodefile), user=ROOT)
        )

    def delete_vnode_defs(self, vdefname: str | None = None) -> bool:
        """Remove one definition, by default all. The MoM keeps its vnodes until it restarts."""
        for name in self._daemon.definitions():
            if vdefname in (None, name):
                self._definitions("remove", name)
        return True

    # Hosts with cpusets, whose vnodes follow the hardware.

    def is_cpuset_mom(self) -> bool:
        """Tell whether the host is one on which the cgroups hook makes the vnodes."""
        if self._cpuset is None:
            self._cpuset = bool(self._daemon.host.existing(_CPUSET_MARKS))
        return self._cpuset

    def skipTest(self, reason: str | None = None) -> None:
        """Skip the current test."""
        raise SkipTest(reason or "")

    def check_mem_request(self, attrib: Attributes) -> None:
        """Skip the test if it sets a vnode's memory, which a cpuset host does not allow."""
        if _MEM in attrib:
            self._mom.skipTest("the memory of a cpuset host's vnodes cannot be set")

    def check_ncpus_request(self, attrib: Attributes, vn: Attributes) -> None:
        """Skip the test if it wants more cpus than the vnode with the status ``vn`` has."""
        if int(attrib.get(_NCPUS, 0)) > int(vn[_NCPUS]):
            self._mom.skipTest(f"{vn['id']} has {vn[_NCPUS]} cpus, and {attrib[_NCPUS]} are wanted")

    def set_node_attrib(self, vnode: Attributes | str, attrib: Attributes) -> None:
        """Set attributes of a vnode, given by name or by its status."""
        name = vnode if isinstance(vnode, str) else vnode["id"]
        self._mom.server.manager(MGR_CMD_SET, NODE, dict(attrib), id=name, sudo=True)

    def _reuse_vnodes(self, attrib: Attributes, num: int) -> bool:
        self.check_mem_request(attrib)
        vnodes = self._own_vnodes()
        if len(vnodes) < num:
            self._mom.skipTest(f"this cpuset host has {len(vnodes)} vnodes, and {num} are wanted")
        for vnode in vnodes[:num] if attrib else ():
            self.check_ncpus_request(attrib, vnode)
            self.set_node_attrib(vnode, attrib)
        for vnode in vnodes[num:]:
            self.set_node_attrib(vnode, {"state": "offline"})
        return True
