"""The shape of a sandbox, and where its files are."""

import functools
import json
import os
import re
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.users import PBS_ALL_USERS

#: What ``pbs_environment`` holds.
ENVIRONMENT = "PATH=/bin:/usr/bin\n"
VERSION = "23.06.06"

# A process is in a sandbox, on one of its hosts and one of its users by these variables alone.
ROOT_VARIABLE = "PTL_SANDBOX"
HOST_VARIABLE = "PTL_SANDBOX_HOST"
USER_VARIABLE = "PTL_SANDBOX_USER"

#: Who runs the tests, whichever account really does.
TEST_LOGIN = "pbsroot"

_STARTS = r"(?<![\w./-])/+"
_HOMES = "|".join(f"home/{user.name}" for user in PBS_ALL_USERS)
_REAL_PBS = rf"etc/pbs[\w.]*|etc/init\.d|var/spool/pbs|opt/pbs|sys/fs/cgroup|{_HOMES}"
_NOT_FOR_USERS = re.compile(rf"{_STARTS}({_REAL_PBS})(?![\w.-])")
_NOT_FOR_ROOT = re.compile(rf"{_STARTS}({_REAL_PBS}|etc|sys|proc/sys|var(?!/tmp))(?![\w.-])")
_SHIPPED_HOOK = re.compile(r"\b(pbs_cgroups|PBS_[a-z_]+)\.(CF|HK|PY)\b")


@dataclass(frozen=True)
class Shape:
    """The hosts of a sandbox."""

    server: str
    moms: tuple[str, ...]
    comms: tuple[str, ...]
    clients: tuple[str, ...] = ()
    platform: str = "linux"
    ncpus: int = 2
    #: A real account that keeps its name and home, and may do all that root and users may.
    owner: str | None = None

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.server, *self.moms, *self.comms, *self.clients)))


class Layout:
    """The folder of one sandbox."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.exec = f"{root}/exec"
        self.shims = f"{root}/shims"
        self.tmp = f"{root}/tmp"
        #: One line for each thing that was asked for and is not modelled.
        self.unmodelled = f"{root}/unmodelled"
        #: A line of JSON for each exception that has ended a hook.
        self._raised = Path(root, "raised")
        #: The traceback of each fault in the sandbox itself.
        self.faults = f"{root}/faults"

    @functools.cached_property
    def shape(self) -> Shape:
        fields = json.loads(Path(self.root, "shape.json").read_text())
        roles = {role: tuple(fields[role]) for role in ("moms", "comms", "clients")}
        return Shape(**fields | roles)

    def save(self, shape: Shape) -> None:
        Path(self.root, "shape.json").write_text(json.dumps(asdict(shape)))

    @functools.cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each user's groups, the primary one first."""
        known = {user.name: [group.name for group in user.groups] for user in PBS_ALL_USERS}
        return known | {owner: [owner] for owner in [self.shape.owner] if owner}

    def find_host(self, name: str) -> str | None:
        """Return the host that a short or full name stands for."""
        short = short_name(name).lower()
        return next((h for h in self.shape.hosts if short_name(h).lower() == short), None)

    def conf(self, host: str) -> str:
        return f"{self.root}/hosts/{host}/pbs.conf"

    def pbs_home(self, host: str) -> str:
        return f"{self.root}/hosts/{host}/pbs"

    def home(self, user: str) -> str:
        return os.path.expanduser("~") if user == self.shape.owner else f"{self.root}/home/{user}"

    def identity(self, host: str, user: str) -> dict[str, str]:
        """Return the variables that put a process on this host, as this user."""
        return {
            ROOT_VARIABLE: self.root,
            HOST_VARIABLE: host,
            USER_VARIABLE: user,
            "PBS_CONF_FILE": self.conf(host),
            "HOME": self.home(user),
            "USER": user,
            "LOGNAME": user,
        }

    def search_path(self, inherited: str) -> str:
        """Return ``PATH`` with the sandbox's commands first."""
        shims = [] if self.shape.owner else [self.shims]
        folders = [*shims, f"{self.exec}/bin", f"{self.exec}/sbin", *inherited.split(":")]
        return ":".join(dict.fromkeys(folders))

    def off_limits(self, text: str, user: str) -> str | None:
        """Return the real machine's folder, or PBS's own hook file, that some text names."""
        if found := _SHIPPED_HOOK.search(text):
            return f"the file {found[0]}"
        pattern = _NOT_FOR_ROOT if user == "root" else _NOT_FOR_USERS
        match = pattern.search(text.replace(self.root, "."))
        return match and f"this machine's /{match[1]}"

    def note_raised(self, hook: str, error: BaseException) -> None:
        """Record the line of its script at which a hook raised. Like PBS's, no log tells it."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<embedded code object>"]
        with self._raised.open("a") as file:
            file.write(json.dumps([hook, str(error), lines[-1:]]) + "\n")

    def raised_at(self, hook: str, text: str) -> list[int]:
        """Return the line that was last recorded for a hook and an exception's text, if any."""
        rows = self._raised.read_text().split("\n")[:-1] if self._raised.exists() else []
        found = map(json.loads, reversed(rows))
        return next((lines for *about, lines in found if about == [hook, text]), [])

    def report(self, what: str) -> str:
        """Record that something is not modelled, and return the sentence that says so."""
        sentence = "the sandbox does not model " + " ".join(what.split())
        with open(self.unmodelled, "a", errors="backslashreplace") as file:
            file.write(sentence + "\n")
        return sentence
