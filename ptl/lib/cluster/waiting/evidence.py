"""What a server and its logs can tell about a check: types, defaults, and what ever existed."""

import contextlib
import re
from collections.abc import Iterable, Sequence

from ptl.lib.cluster.client.connection import Connection
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.waiting.conditions import keys_of
from ptl.lib.core import attributes
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError, WrongCheck
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.logs import Line
from ptl.lib.formats.status import Status

#: How the server's log names each kind of object.
_LOGGED_AS = {c.QUEUE: "Que", c.NODE: "Node", c.RSC: "Resc", c.SCHED: "Sched"}
_LOGGED_AS |= {c.HOST: "Node", c.HOOK: "Hook", c.PBS_HOOK: "Hook"}
#: The mailer of a PBS that was not built for another.
_SENDMAIL = "/usr/sbin/sendmail"


def _plain(kind: int | None, id: str) -> str:
    """Return an id without its server or domain."""
    name = id.partition("@")[0]
    if kind in (c.JOB, c.RESV):
        return name.partition(".")[0]
    return short_name(name).lower() if kind in (c.NODE, c.HOST, c.RSC) else name


class Evidence:
    """The facts about one kind of object, for as long as one check lasts."""

    def __init__(self, server: ServerDaemon, connection: Connection, kind: int | None) -> None:
        self._server = server
        self._connection = connection
        self._kind = kind
        self._run = server.context.run
        #: The types of the custom resources that have been asked for.
        self._types: dict[str, str | None] = {}
        #: The attributes that an object has shown.
        self._shown: set[str] = set()

    def __enter__(self) -> "Evidence":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Have a wrong check fail the test, even one that catches the error."""
        if isinstance(error, WrongCheck):
            self._run.faults.append(f"The test has a wrong check: {error}")

    def doubt(self, reason: str) -> None:
        """Make a pass doubtful."""
        self._run.doubt(reason)

    def type_of(self, name: str) -> str | None:
        """Return an attribute's type. The server knows those of custom resources."""
        if self._kind == c.RESV and name == "interactive":
            return "long"  # The seconds to wait for a confirmation.
        if name.lower() == "pbs_version":
            return "version"
        if not (resource := attributes.custom_resource(name)):
            return attributes.type_of(name)
        if resource not in self._types:
            with contextlib.suppress(PbsStatusError):
                found = self._connection.look(c.RSC, resource)
                self._types[resource] = found[0].get("type", "string") if found else None
        return self._types.get(resource)

    def default_of(self, status: Status, name: str) -> str | None:
        """Return the value that an attribute has when it is unset; None if it then has none."""
        kind, server = self._kind, self._server
        default = None if kind is None else attributes.default_of(kind, status, name)
        if default != attributes.ANY:
            return default
        if name == "mailer":
            changes = self._logged(server.log.fresh(), r"attributes (set|unset): mailer =")
            return status[name] if changes[-1:] == ["unset"] else _SENDMAIL
        if name == "sched_host":
            return status[name] if short_name(status[name]) == server.shortname else None
        suffix = "" if status["id"] == "default" else f"_{status['id']}"
        return {
            "sched_priv": server.home(f"sched_priv{suffix}"),
            "sched_log": server.home(f"sched_logs{suffix}"),
            "scheduling": str(not suffix),
        }.get(name)

    @staticmethod
    def _logged(lines: Sequence[Line], pattern: str) -> list[str]:
        search = re.compile(pattern).search
        return [match[1] for line in lines if (match := search(line.text))]

    def _named_in_logs(self, kind: int, earlier: bool) -> set[str]:
        """Return the objects that PBS has recorded. A refused request records none."""
        if kind in (c.JOB, c.RESV):
            log, pattern = self._server.accounting, r"^[^;]+;\w;([^;]+);"
        else:
            log = self._server.log
            pattern = rf";{_LOGGED_AS.get(kind)};([^;]+);(?:created|deleted) at request"
        lines = log.earlier(None) if earlier else log.fresh()
        return {_plain(kind, name) for name in self._logged(lines, pattern)}

    def _unheard_of(self, kind: int, ids: Iterable[str], earlier: bool = False) -> list[str]:
        known = {_plain(kind, id) for id in self._run.objects.get(kind, ())}
        if left := [id for id in ids if _plain(kind, id) not in known]:
            known |= self._named_in_logs(kind, earlier)
        return [id for id in left if not self._is_among(kind, id, known)]

    def _is_among(self, kind: int, id: str, known: set[str]) -> bool:
        # A range of subjobs is named nowhere but in the request.
        if _plain(kind, re.sub(r"\[\d+[-,][\d,:-]+\]", "[]", id) if kind == c.JOB else id) in known:
            return True
        # A subjob that never ran is in no log, and is there for as long as its array.
        array = re.sub(r"\[\d+\]", "[]", id)
        gone = kind == c.JOB and _plain(kind, array) in known
        return gone and not self._connection.look(kind, array, ["job_state"])

    def require_existed(self, kind: int, ids: Iterable[str]) -> None:
        """Raise ``WrongCheck`` unless each of these objects, which are not there, once was."""
        noun = c.PBS_OBJ_MAP[kind]
        if old := self._unheard_of(kind, ids):
            for id in self._unheard_of(kind, old, earlier=True):
                hint = attributes.nearest(id, self._names(kind))
                raise WrongCheck(f"there never was a {noun} {id!r}{hint}")
            self.doubt(f"the {noun} {old[0]!r} was gone before this test began")

    def _names(self, kind: int) -> list[str]:
        present = [] if kind in (c.JOB, c.RESV) else self._connection.look(kind)
        return [status["id"] for status in present]

    def note_look(self, names: Iterable[str], objects: Sequence[Status]) -> None:
        """Note which attributes the objects have; raise ``WrongCheck`` for a plain misspelling."""
        for name in [name for name in names if name not in self._shown]:
            if any(keys_of(status, name) for status in objects):
                self._shown.add(name)
            elif attributes.misspelling(name, self._kind) and attributes.is_near_miss(name):
                self._require_attribute(name)

    def require_names(self, names: Iterable[str]) -> None:
        """Raise ``WrongCheck`` for an attribute or resource of which there has been no sign."""
        for name in [name for name in names if name not in self._shown]:
            self._require_attribute(name)
            if (resource := attributes.custom_resource(name)) and not self.type_of(name):
                with contextlib.suppress(PbsStatusError):
                    self._require_resource(resource)

    def _require_attribute(self, name: str) -> None:
        """A PBS that is newer than PTL logs the setting of an attribute that PTL doesn't know."""
        setting = rf"(?i)attributes (set|unset): {re.escape(name)} ="
        if (remark := attributes.misspelling(name, self._kind)) and (
            attributes.type_of(name) or not self._logged(self._server.log.fresh(), setting)
        ):
            raise WrongCheck(remark)

    def _require_resource(self, name: str) -> None:
        if not self._connection.look(c.RSC, name) and self._unheard_of(c.RSC, [name]):
            hint = attributes.nearest(name, [*attributes.RESOURCES, *self._names(c.RSC)])
            raise WrongCheck(f"PBS has no resource {name!r}{hint}")
