"""The accounts, sudo rules, SSH keys and settings that exist only inside private hosts."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import pwd
import shlex
import tarfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.users import DAEMON_USER, PBS_GROUPS
from ptl.lib.formats.config.pbs_conf import format_conf
from ptl.lib.formats.text import decode, encode
from ptl.utils.clusters.accounts import TEST_USERS
from ptl.utils.clusters.private.installation import Installation
from ptl.utils.clusters.private.machine import address
from ptl.utils.clusters.private.rootless import LAST_ID
from ptl.utils.site.model import Site

#: Of a kind that FIPS mode allows, as the key exchange is.
KEY = "id_ecdsa"
_DATABASE_USER = "postgres"
_SPARE_DATABASE_UID = 4399
_SSHD_UID = 4398
_FIRST_ORDINARY_ID, _FIRST_SITE_ID = 1000, 20000
_ANYONE = "".join(f"{kind} sufficient pam_permit.so\n" for kind in ("account", "session"))
_ROOT_ONLY = f"auth sufficient pam_rootok.so\n{_ANYONE}"

# A command through sudo or ssh costs as little as it can: no log, no session, no name look-up.
_SETTINGS = {
    "etc/resolv.conf": "",
    "etc/nsswitch.conf": "".join(
        f"{database}: files\n"
        for database in ("passwd", "group", "shadow", "hosts", "services", "protocols")
    ),
    "etc/sudo.conf": "Set probe_interfaces false\n",
    "etc/sudoers": (
        "Defaults !secure_path, !use_pty, !fqdn, !syslog, !pam_session, !pam_setcred\n"
        "ALL ALL=(ALL:ALL) NOPASSWD: ALL\n"
    ),
    **{f"etc/pam.d/{name}": _ROOT_ONLY for name in ("sudo", "sudo-i", "su", "su-l", "other")},
    "etc/ssh/ssh_config": "KexAlgorithms ecdh-sha2-nistp256\nCheckHostIP no\nLogLevel ERROR\n",
    # The machine's root may have a profile that is slow, or that needs files which are hidden.
    **{f"root/{name}": "" for name in (".profile", ".bash_profile", ".bashrc")},
}
_SSHD = """\
HostKey /root/.ssh/{key}
PermitRootLogin prohibit-password
PasswordAuthentication no
StrictModes no
MaxStartups 200
SetEnv "PATH={path}" LANG=C.UTF-8
Subsystem sftp internal-sftp
"""


class _Entry(NamedTuple):
    """A file, or with no text a folder."""

    path: str
    text: str | None
    mode: int = 0o644
    uid: int = 0
    gid: int = 0


def database_uid() -> int:
    """Return the number of the account that owns the database."""
    with contextlib.suppress(KeyError):
        if (uid := pwd.getpwnam(_DATABASE_USER).pw_uid) < LAST_ID:
            return uid
    return _SPARE_DATABASE_UID


def _merged(path: str, rows: Sequence[Sequence[object]]) -> str:
    """Return one of the machine's tables; ``rows`` replace those of the same name or number."""
    ours = [[str(field) for field in row] for row in rows]
    taken = {field for row in ours for field in (row[0], row[2])}
    theirs = [line.split(":") for line in decode(Path(path).read_bytes()).splitlines()]
    kept = [row for row in theirs if len(row) > 2 and not taken & {row[0], row[2]}]
    return "".join(":".join(row) + "\n" for row in kept + ours)


def _numbered(path: str, names: Iterable[str], ours: Mapping[str, int]) -> dict[str, int]:
    """Number a site's users or groups. Those of the system's own keep the machine's numbers."""
    rows = (line.split(":") for line in decode(Path(path).read_bytes()).splitlines())
    theirs = {row[0]: int(row[2]) for row in rows if len(row) > 2 and row[2].isdecimal()}
    known = {name: id for name, id in theirs.items() if id < _FIRST_ORDINARY_ID} | dict(ours)
    taken = {*theirs.values(), *ours.values()}
    free = (id for id in itertools.count(_FIRST_SITE_ID) if id not in taken)
    return {name: known[name] if name in known else next(free) for name in names}


def _accounts(keys: Path, site: Site) -> Iterator[_Entry]:
    users = {user.name: user for user in TEST_USERS}
    numbers = {name: (int(user), int(user.groups[0])) for name, user in users.items()}
    numbers[_DATABASE_USER] = (database_uid(), numbers[DAEMON_USER.name][1])
    numbers["root"] = (0, 0)
    gids = {group.name: int(group) for group in PBS_GROUPS}
    gids |= _numbered("/etc/group", site.groups, gids)
    uids = _numbered("/etc/passwd", site.users, {name: ids[0] for name, ids in numbers.items()})
    theirs = {name: (uids[name], gids[own[0]]) for name, own in site.users.items()}
    numbers |= {name: ids for name, ids in theirs.items() if name not in (*numbers, "sshd")}
    homes = {name: "root" if name == "root" else f"home/{name}" for name in numbers}
    logins = [(name, "x", *numbers[name], "", f"/{homes[name]}", "/bin/bash") for name in homes]
    # An sshd that was only unpacked has no account to drop its privileges to.
    logins.append(("sshd", "x", _SSHD_UID, _SSHD_UID, "", "/run/sshd", "/bin/false"))
    passwd = _merged("/etc/passwd", logins)
    names = [line.partition(":")[0] for line in passwd.splitlines()]
    members: dict[str, dict[str, None]] = {group: {} for group in gids}
    ours = [(name, [group.name for group in user.groups]) for name, user in users.items()]
    for name, own in [*ours, *site.users.items()]:
        for group in own:
            members[group][name] = None
    groups = [(group, "x", gid, ",".join(members[group])) for group, gid in gids.items()]
    yield _Entry("etc/passwd", passwd)
    yield _Entry("etc/group", _merged("/etc/group", groups))
    yield _Entry("etc/shadow", "".join(f"{name}:*:::::::\n" for name in names), 0o600)
    private, public = (keys / KEY).read_text(), (keys / f"{KEY}.pub").read_text()
    yield _Entry("etc/ssh/ssh_known_hosts", f"* {public}")
    for name, home in homes.items():
        if name != "root":
            yield _Entry(home, None, 0o755, *numbers[name])
        yield _Entry(f"{home}/.ssh", None, 0o700, *numbers[name])
        yield _Entry(f"{home}/.ssh/{KEY}", private, 0o600, *numbers[name])
        yield _Entry(f"{home}/.ssh/authorized_keys", public, 0o600, *numbers[name])


def _archive(entries: Sequence[_Entry]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for entry in entries:
            data, member = encode(entry.text or ""), tarfile.TarInfo(entry.path)
            member.type = tarfile.DIRTYPE if entry.text is None else tarfile.REGTYPE
            member.mode, member.uid, member.gid = entry.mode, entry.uid, entry.gid
            member.size, member.mtime = len(data), int(time.time())
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _profile(pbs_exec: str) -> str:
    """Return what puts PBS on a login's paths. Before 23.06, PBS_EXEC has no such file."""
    if (theirs := Path(pbs_exec, "etc", "pbs.sh")).exists():
        return decode(theirs.read_bytes())
    folder = shlex.quote(pbs_exec)
    return f'export PATH="$PATH":{folder}/bin:{folder}/sbin MANPATH="$MANPATH":{folder}/share/man\n'


@functools.cache
def _test_accounts(keys: Path) -> bytes:
    return _archive(list(_accounts(keys, Site())))


@functools.cache
def _common(installation: Installation) -> bytes:
    init = Path(installation.pbs_exec, "libexec", "pbs_init.d").read_bytes()
    return _archive(
        [
            *(_Entry(p, text, 0o440 if "sudoers" in p else 0o644) for p, text in _SETTINGS.items()),
            _Entry("etc/ssh/sshd_config", _SSHD.format(key=KEY, path=installation.path)),
            _Entry("etc/init.d/pbs", decode(init), 0o755),
            _Entry("etc/profile.d/pbs.sh", _profile(installation.pbs_exec)),
            _Entry("run/sshd", None, 0o755),
            _Entry("run/lock/subsys", None, 0o755),
            _Entry("run/postgresql", None, 0o755, database_uid()),
        ]
    )


#: Unpacks what ``system_files`` returns: archives, end to end.
UNPACK = "tar -xpif - --numeric-owner -C /"


def system_files(
    installation: Installation,
    keys: Path,
    name: str,
    hosts: Sequence[str],
    conf: Mapping[str, object],
    site: Site | None = None,
) -> bytes:
    """Return the files to lay over the host ``name``, one of ``hosts``, with this ``pbs.conf``."""
    table = ["127.0.0.1 localhost\n"]
    for index, host in enumerate(hosts):
        aliases = dict.fromkeys([host, short_name(host)])
        table.append(f"{address(index)} {' '.join(aliases)}\n")
    own = [
        _Entry("etc/hosts", "".join(table)),
        _Entry("etc/hostname", f"{name}\n"),
        _Entry("etc/pbs.conf", format_conf(conf)),
    ]
    accounts = _archive(list(_accounts(keys, site))) if site else _test_accounts(keys)
    return accounts + _common(installation) + _archive(own)


def extra_files(texts: Mapping[str, str]) -> bytes:
    """Return files to append to ``system_files``. Those that begin with ``#!`` can be run."""
    return _archive(
        [_Entry(p, t, 0o755 if t.startswith("#!") else 0o644) for p, t in texts.items()]
    )
