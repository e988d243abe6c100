"""What is done to a cluster with no runner: by ``pbs_config``, and by a suite on its own."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.current import current, get_host, use
from ptl.lib.cluster.options import Options
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.reset.saved import SavedCluster
from ptl.lib.core.caller import making
from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.base import ROOT
from ptl.sandbox.layout import ROOT_VARIABLE
from ptl.utils.clusters.existing import ExistingCluster, keep_configuration
from ptl.utils.clusters.providers import provider, role_params, topology_of
from ptl.utils.site import reading
from ptl.utils.suite.handles import Handles
from ptl.utils.suite.mimicking import mimic

LARGEST_FILE = 256 << 20
_ROLES = {"servers": "PBS_START_SERVER", "moms": "PBS_START_MOM", "comms": "PBS_START_COMM"}


def enter_sandbox() -> None:
    """If this process is in a sandbox, work on its hosts and not on this machine's PBS."""
    if ROOT_VARIABLE in os.environ:
        provider("sandbox").enter_worker(current().context)


def roles_of(entries: Sequence[str]) -> dict[str, str]:
    """Return the ``-p`` pairs for these hosts, each ``host[@pbs.conf]``, from what they start."""
    roles: dict[str, list[str]] = {role: [] for role in _ROLES}
    servers = []
    for entry in entries:
        name, _, path = entry.partition("@")
        host = get_host(name)
        try:
            conf = host.read_conf(path or None)
            servers.append(conf["PBS_SERVER"].partition(":")[0])
        except (OSError, KeyError):
            path = path or host.conf_file
            raise ClusterError(f"No PBS on {name}: {path} does not name a server") from None
        for role, setting in _ROLES.items():
            if conf.get(setting, "0") != "0":
                roles[role].append(entry)
    roles["servers"] = roles["servers"] or servers[:1]
    found = {role: ":".join(hosts) for role, hosts in roles.items()}
    return role_params(found, existing=True) | found


def _cluster(params: Mapping[str, str]) -> Cluster:
    return use(Cluster(Options(dict(params)), current().context.hosts.get))


@contextlib.contextmanager
def _alone_on(roles: Mapping[str, str], force: bool) -> Iterator[Cluster]:
    """Treat the cluster as a run does: locked, and spared if it holds other people's work."""
    with contextlib.ExitStack() as stack:
        if ROOT_VARIABLE not in os.environ:
            guard = ExistingCluster(topology_of(roles), force=force)
            guard.start()
            stack.callback(guard.stop)
        yield stack.enter_context(contextlib.closing(_cluster(roles)))


def claim(cluster: Cluster) -> None:
    """Before a suite's first use of a cluster that no runner gave it, do as a runner does.

    Refuse it if it is busy or holds other people's work. Lock it until this process ends, and
    save its configuration.
    """
    options = cluster.context.options
    if options.claimed:
        return
    options.params |= role_params(options.params, existing=True)
    guard = ExistingCluster(topology_of(options.params))
    with contextlib.ExitStack() as stack:
        try:
            guard.start()
        except ClusterError as error:
            raise ClusterError(f"{error} (flags of pbs_benchpress, which runs suites)") from None
        stack.callback(guard.stop)
        stack.callback(cluster.close)
        server = guard.topology.servers[0]
        said = keep_configuration(Path("ptl_logs"), server, cluster.save())
        print(f"The tests reset the PBS on {server}. {said}", file=sys.stderr)
        atexit.register(stack.pop_all().close)
    options.claimed = True


def save(roles: Mapping[str, str], path: Path) -> None:
    """Write the cluster's configuration to a file that only its owner can read."""
    if not path.parent.is_dir() or path.is_dir():
        raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
    with making(path), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(_cluster(roles).save(), encoding="utf-8")
        draft.chmod(0o600)
        os.replace(draft, path)


def restore(path: Path, force: bool, roles: Mapping[str, str] | None = None) -> None:
    """Put a saved configuration on these hosts, or else back on those that it names."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is over {LARGEST_FILE >> 20} MiB: not a saved configuration")
    try:
        saved = SavedCluster(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    with _alone_on(roles or saved.hosts, force) as cluster:
        cluster.restore(saved)


def revert(roles: Mapping[str, str], switches: Mapping[str, str], force: bool) -> None:
    """Reset the cluster as before a test, under these ``-p`` switches."""
    with _alone_on({**roles, **switches}, force) as cluster:
        cluster.open()
        cluster.baseline.everything()


def vnodify(roles: Mapping[str, str], force: bool, **arguments: Any) -> None:
    """Give each MoM vnodes, as ``MoM.create_vnodes`` does with these arguments."""
    if not roles["moms"]:
        raise ValueError("none of these hosts starts a MoM: name one with -M")
    with _alone_on(roles, force) as cluster:
        for mom in Handles(cluster).moms.values():
            mom.create_vnodes(**arguments)
            arguments["delall"] = False


def snap(
    roles: Mapping[str, str], force: bool, path: Path, logs: Path | None, with_jobs: bool
) -> None:
    """Make the cluster like a snapshot's. With its jobs, or accounting ``logs``, add accounts."""
    site = reading.read_site(path)
    queued = reading.read_jobs(path) if with_jobs else None
    if logs:
        reading.add_logged_accounts(site, logs)
    with _alone_on(roles, force) as cluster:
        mimic(cluster, site, queued, with_jobs or bool(logs), print)


def add_moms(roles: Mapping[str, str], force: bool, hosts: list[str], **arguments: Any) -> None:
    """Start lasting MoMs on these hosts, as ``Server.create_moms`` does with these arguments."""
    for name in hosts:
        paths = [
            f"{arguments[prefix]}{index}"
            for index in range(arguments["num"])
            for prefix in ("conf_prefix", "home_prefix")
        ]
        if taken := get_host(name).existing(paths, user=ROOT):
            raise ValueError(f"{name} has {min(taken)} already: give other prefixes and ports")
    with _alone_on(roles, force) as cluster:
        if not Handles(cluster).servers.values()[0].create_moms(momhosts=hosts, **arguments):
            raise ClusterError("the server's nodes cannot be deleted: keep them with -d n")
        for server in cluster.daemons.servers.values():
            server.extra_moms.clear()  # Else they would end with this process.


def control_moms(hosts: list[str], conf_files: list[str], restart: bool) -> None:
    """Stop or restart the MoMs that have these ``pbs.conf`` files."""
    moms = [current().daemons.get(MomDaemon, host, path) for host in hosts for path in conf_files]
    for mom in moms:
        mom.load_conf()
    for mom in moms:
        (mom.restart if restart else mom.stop)()
