"""The three kinds of cluster, and the hosts that ``-p`` and ``pbs.conf`` name."""

import importlib
import os
import re
import shlex
import socket
from collections.abc import Mapping

from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.local import LocalHost
from ptl.utils.clusters.base import ROLES, Cluster, Topology

#: Each kind's class, which is imported only when used.
KINDS = {
    "existing": "ExistingCluster",
    "private": "PrivateCluster",
    "sandbox": "SandboxCluster",
}

_HOST = re.compile(r"\w[\w.-]*")


def provider(kind: str) -> type[Cluster]:
    """Return the class for a kind of cluster."""
    return getattr(importlib.import_module(f"{__package__}.{kind}"), KINDS[kind])


def _entries(params: Mapping[str, str], *keys: str) -> list[str]:
    """Return the ``host`` and ``host@path`` entries under these keys, each once."""
    entries = []
    for key in keys:
        for entry in filter(None, map(str.strip, params.get(key, "").split(":"))):
            if not _HOST.fullmatch(_name(entry)):
                raise ValueError(f"-p {key}={params[key]}: {_name(entry)!r} is not a host name")
            entries.append(entry)
    return list(dict.fromkeys(entries))


def _name(entry: str) -> str:
    return entry.partition("@")[0]


def _named(params: Mapping[str, str]) -> dict[str, list[str]]:
    return {role: _entries(params, role, role[:-1]) for role in ROLES}


def named_hosts(params: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the hosts that ``-p`` itself names for each role."""
    return {role: set(map(_name, entries)) for role, entries in _named(params).items()}


def local_conf() -> dict[str, str] | None:
    """Return this machine's ``pbs.conf``, if it has one."""
    try:
        return LocalHost("localhost").read_conf()
    except FileNotFoundError:
        return None


def needs_sudo() -> bool:
    """Return whether the caller can start a private cluster only through sudo."""
    from ptl.utils.clusters.private import installation, needs

    return needs.only_with_sudo(installation.SYSTEM_PATH)


def unused_pbs() -> str:
    """Return how to test a PBS with no ``pbs.conf``, if one is in the usual place or on PATH."""
    from ptl.utils.clusters.private import installation

    usual = installation.usual_execs()[0]
    on_path = (os.path.dirname(os.path.abspath(folder)) for folder in os.get_exec_path())
    found = next(filter(installation.has_server, (usual, *on_path)), None)
    if found is None or local_conf() is not None:
        return ""
    flags = "--cluster private" if found == usual else f"--pbs-exec {shlex.quote(found)}"
    how = f"run this with {flags}" + ", under sudo" * needs_sudo()
    return f"PBS is installed in {found}, with no pbs.conf. To test it, {how}"


def role_params(params: Mapping[str, str], existing: bool) -> dict[str, str]:
    """Return ``servers``, ``moms``, ``comms`` and ``clients``: what ``-p`` says, or the default.

    An existing cluster's server defaults to the one in ``pbs.conf``, and its client to this
    machine. Every other role defaults to the first server's host.
    """
    named = _named(params)
    here = short_name(socket.gethostname())
    if not named["servers"]:
        server = (local_conf() or {}).get("PBS_SERVER", here) if existing else "ptl01"
        named["servers"] = [server.partition(":")[0]]
    first = named["servers"][:1]
    if existing and not named["clients"]:
        named["clients"] = first if short_name(_name(first[0])) == here else [here]
    roles = {role: entries or first for role, entries in named.items()}
    without_mom = set(map(_name, _entries(params, "nomom")))
    roles["moms"] = [entry for entry in roles["moms"] if _name(entry) not in without_mom]
    return {role: ":".join(entries) for role, entries in roles.items()}


def topology_of(roles: Mapping[str, str]) -> Topology:
    """Return the topology that ``role_params`` describes."""
    entries = [_entries(roles, role) for role in ROLES]
    servers, moms, comms, clients = (tuple(dict.fromkeys(map(_name, e))) for e in entries)
    conf_files: dict[str, str] = {}
    for host, _, path in (entry.partition("@") for role in entries for entry in role):
        if path:
            conf_files.setdefault(host, path)
    return Topology(servers, moms, comms, clients, tuple(conf_files.items()))
