"""The driver's requests of the server."""

import os
import pwd
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from ptl.lib.cluster.client.libpbs.bridge import Attribute, Session
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.formats.text import decode, encode

_T = TypeVar("_T")

#: ``enum mgr_obj``
SERVER, QUEUE, SCHED = 0, 1, 6
_UNKNOWN_JOB = 15001
Objects = dict[str, dict[str, str]]


class Refused(Exception):
    """PBS said no, in these words."""


def _attributes(values: Mapping[str, str]) -> list[Attribute]:
    parts = ((*key.partition(".")[::2], value) for key, value in values.items())
    return [(encode(name), encode(part) or None, encode(value)) for name, part, value in parts]


def _renewed(request: Callable[[], _T | None]) -> _T:
    """Ask, and on a new connection if the old one has expired, as each does in half an hour."""
    try:
        answer = request()
    except ConnectionError:
        answer = None
    if answer is None and (answer := request()) is None:
        raise ConnectionError
    return answer


def _granted(answer: tuple[int, bytes]) -> str:
    code, text = answer
    if code:
        raise Refused(decode(text).strip() or f"error {code}")
    return decode(text)


class Pbs:
    """Each method raises ``Refused``, or ``ConnectionError`` if the server has gone."""

    def __init__(self) -> None:
        conf = parse_conf(Path("/etc/pbs.conf").read_text())
        self.home, self.exec = Path(conf["PBS_HOME"]), Path(conf["PBS_EXEC"])
        self._session = Session(str(self.exec / "lib" / "libpbs.so"))

    def status(self, kind: str, *names: str, id: str = "", extend: bytes | None = None) -> Objects:
        """Return these attributes, or all, of each ``job``, ``que``, ``vnode`` and so on."""
        wanted = list(map(encode, names))
        answer = _renewed(
            lambda: self._session.status(f"pbs_stat{kind}", encode(id), wanted, extend, {})
        )
        if answer[0] != _UNKNOWN_JOB:
            _granted(answer[:2])
        rows = (decode(each).split("\0") for each in answer[2])
        return {name: dict(line.partition(" = ")[::2] for line in lines) for name, *lines in rows}

    def wake(self) -> None:
        """Have the server look at the time, and do what has come due."""
        self.status("sched", "state")

    def set(self, kind: int, name: str, values: Mapping[str, str]) -> None:
        """Set an object's attributes."""
        _granted(_renewed(lambda: self._session.set(kind, encode(name), _attributes(values))))

    def qmgr(self, directive: str) -> None:
        """Run one directive."""
        argv = [f"{self.exec}/bin/qmgr", "-c", directive]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise Refused(decode(done.stderr).strip().partition("\n")[0])

    def submit(self, user: str, queue: str, values: Mapping[str, str]) -> str:
        """Submit a job as a user, and return its id."""
        try:
            account = pwd.getpwnam(user)
        except KeyError:
            raise Refused(f"the cluster could not be given an account named {user}") from None
        variables = f"PBS_O_HOME={account.pw_dir},PBS_O_LOGNAME={user},PBS_O_WORKDIR=/"
        sent = _attributes({**values, "Variable_List": variables})
        with self._session.as_user(os.fsencode(user), account.pw_uid):
            return _granted(_renewed(lambda: self._session.submit(sent, None, encode(queue), True)))

    def run(self, id: str, exec_vnode: str) -> None:
        """Start a job on these vnodes; with none, where the scheduler chooses."""
        where = encode(exec_vnode) or None
        _granted(_renewed(lambda: self._session.act("pbs_runjob", encode(id), where)))

    def signal(self, id: str, name: str) -> None:
        """Send a running job a signal."""
        _granted(_renewed(lambda: self._session.act("pbs_sigjob", encode(id), encode(name))))

    def delete(self, id: str) -> None:
        """Delete a job that is not running, if it is still there."""
        _renewed(lambda: self._session.delete([encode(id)], b"nomail"))
