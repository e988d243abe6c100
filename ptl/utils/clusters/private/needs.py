"""What a machine lacks for private clusters, and the remedy on each family of Linux."""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private import rootless

#: The programs needed, and their packages on Debian, RHEL and SUSE.
_PACKAGES = {
    ("unshare", "nsenter", "setpriv", "pivot_root", "su"): ("util-linux",) * 3,
    ("mount", "umount"): ("mount", "util-linux", "util-linux"),
    ("ip",): ("iproute2", "iproute", "iproute2"),
    ("sshd",): ("openssh-server",) * 3,
    ("ssh", "scp", "ssh-keygen"): ("openssh-client", "openssh-clients", "openssh-clients"),
    ("sudo",): ("sudo",) * 3,
    ("ps", "kill"): ("procps", "procps-ng", "procps"),
    ("hostname",): ("hostname",) * 3,
    ("tar",): ("tar",) * 3,
    ("find",): ("findutils",) * 3,
}
_ID_PACKAGES = {tuple(rootless.RANGES.values()): ("uidmap", "shadow-utils", "shadow")}
#: Settings that forbid user namespaces: the value that does, and one that doesn't.
_SYSCTLS = {
    "user.max_user_namespaces": ("0", "15000"),
    "user.max_net_namespaces": ("0", "15000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
}
_PROC_SYS = Path("/proc/sys")
_FIRST_SUBORDINATE, _RANGE = 100000, 65536
#: Each step that a machine may refuse, and what to do then.
_TRIALS = {
    "mount -n -t proc ptl /proc; mount -n -t sysfs -o ro ptl /sys": (
        "a container must be run with --privileged"
    ),
    "mount -n -t tmpfs ptl /tmp; cd /tmp; mkdir 1 2 3; "
    "mount -n -t overlay -o lowerdir=1,upperdir=2,workdir=3 ptl 1": (
        "root must run `modprobe overlay`, and an ordinary user needs Linux 5.11 or RHEL 8.4"
    ),
    "ip link add eth0 type bridge; ip link add one type veth peer name two": (
        "root must run `modprobe -a bridge veth`"
    ),
}


def _install(debian: str, rhel: str, suse: str) -> str:
    if debian == rhel == suse:
        return f"install {debian}"
    return f"install {debian} (Debian), {rhel} (RHEL) or {suse} (SUSE)"


NO_POSTGRES = "PostgreSQL's pg_ctl not found: " + _install(
    "postgresql postgresql-contrib libpq-dev", *["postgresql-server postgresql-contrib"] * 2
)


def _missing_programs(path: str) -> Iterator[str]:
    for programs, packages in (_PACKAGES | (_ID_PACKAGES if rootless.needed() else {})).items():
        if missing := [name for name in programs if not shutil.which(name, path=path)]:
            yield f"{', '.join(missing)} not found: {_install(*packages)}"


def _free_id(table: str) -> int:
    """Return the first id beyond every range that has been given out."""
    ends = [_FIRST_SUBORDINATE]
    with contextlib.suppress(OSError):
        for line in Path(table).read_text(errors="replace").splitlines():
            with contextlib.suppress(ValueError):
                ends.append(sum(map(int, line.split(":")[1:])))
    return max(ends)


def _missing_rights() -> Iterator[str]:
    for table in rootless.RANGES:
        if not rootless.subordinate_ids(table):
            line = f"{rootless.login()}:{_free_id(table)}:{_RANGE}"
            yield (
                f"{table} gives {rootless.login()} fewer than {rootless.LAST_ID} ids: "
                f"root must add a line such as `{line}`"
            )
    for name, (forbidding, allowing) in _SYSCTLS.items():
        with contextlib.suppress(OSError):
            if (_PROC_SYS / name.replace(".", "/")).read_text().strip() == forbidding:
                yield f"{name} is {forbidding}: root must run `sysctl {name}={allowing}`"
    with contextlib.suppress(KeyError):
        if os.getegid() != (group := pwd.getpwuid(os.geteuid()).pw_gid):
            yield f"newuidmap serves only your login group, {group}: leave newgrp or sg"


def only_with_sudo(path: str) -> bool:
    """Return whether the caller lacks rights that root doesn't need."""
    granted = all(shutil.which(name, path=path) for name in rootless.RANGES.values())
    return rootless.needed() and (not granted or any(_missing_rights()))


def _refusals(path: str, namespaces: Sequence[str]) -> Iterator[str]:
    """Try what a host needs of the kernel. Each step says its number before it runs."""
    script = "\n".join(f"echo {number}; {step}" for number, step in enumerate(_TRIALS))
    argv = ["unshare", *namespaces, "--fork", "bash", "-ec", script]
    remedies = list(_TRIALS.values())
    try:
        trial = rootless.start(argv, env={"PATH": path}, cwd="/")
    except ClusterError as error:
        yield f"{error}: newuidmap and newgidmap must keep their privileges, and {remedies[0]}"
        return
    lines = trial.communicate()[0].splitlines()
    if trial.returncode:
        said = " ".join(line.strip() for line in lines if not line.isdecimal())
        yield f"{said}: {remedies[int(max(filter(str.isdecimal, lines), default=0))]}"


def problems(path: str, namespaces: Sequence[str]) -> list[str]:
    """Return what keeps this process from making these namespaces with the programs on ``path``."""
    found = list(_missing_programs(path))
    if rootless.needed() and (rights := list(_missing_rights())):
        found += [*rights, "(root needs none of those rights: you may run this with sudo instead)"]
    return found or list(_refusals(path, namespaces))
