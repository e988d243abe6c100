"""``expect``, ``counter`` and ``filter``."""

import functools
import logging
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.waiting.counting import Census
from ptl.lib.cluster.waiting.expecting import Wait
from ptl.lib.cluster.waiting.matcher import Expectation
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import default_of
from ptl.lib.core.users import user_name
from ptl.lib.daemons.server.session import Session, User
from ptl.lib.formats.commands import Attributes
from ptl.lib.formats.status import Status

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class Checks:
    """Waits for objects to be as a test expects, and counts and picks them."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def expect(
        self,
        obj_type: int,
        attrib: Attributes = None,
        id: Any = None,
        op: int = c.EQ,
        attrop: int = c.PTL_AND,
        attempt: int = 0,
        max_attempts: int | None = None,
        interval: float | None = None,
        count: bool | None = None,
        extend: str | None = None,
        offset: float = 0,
        runas: User = None,
        level: int = logging.INFO,
        msg: str | None = None,
        trigger_sched_cycle: bool = True,
    ) -> bool:
        """Wait until the attributes are as given, and return True; or raise ``PtlExpectError``.

        A value may be ``(operator, value)``, a callable, or a dict to compare with JSON. A key such
        as ``job_state=R`` counts objects. The wait starts after ``offset`` seconds and lasts as
        long as ``max_attempts`` times ``interval``; at each interval, a wait for jobs starts a
        scheduling cycle. ``msg`` goes into the error.
        """
        defaults = functools.partial(default_of, obj_type)
        wanted = Expectation(obj_type, attrib, op, attrop != c.PTL_OR, count, defaults)
        server, session = self._server, self._session
        attempts = server.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        pause = server.ptl_conf["attempt_interval"] if interval is None else interval
        asked = (obj_type, wanted, id, extend, user_name(runas), level)
        wait = Wait(
            session.daemon, session.connection, *asked, server.jobs, server.update_attributes
        )
        wait.run(offset or 0, attempts - attempt, pause, trigger_sched_cycle, msg)
        return True

    def counter(
        self,
        obj_type: int | None = None,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        op: int | None = None,
        attrop: int | None = None,
        bslist: list[Status] | None = None,
        level: int = logging.INFO,
        idonly: bool = True,
        grandtotal: bool = False,
        db_access: Any = None,
        runas: User = None,
        resolve_indirectness: bool = False,
    ) -> dict[str, Any]:
        """Count objects: ``counter(NODE, {"state": "free"})`` gives ``{"state=free": 2}``.

        With ``grandtotal``, sum each attribute instead, sizes in kilobytes.
        """
        if not idonly:
            raise ValueError("counter gives numbers: use filter(idonly=False) for the objects")
        census = Census(attrib, op, attrop)
        asked = (id, extend, level, db_access, runas, resolve_indirectness)
        objects = self._objects(obj_type, census, bslist, *asked)
        return census.totals(objects) if grandtotal else census.counts(objects)

    def filter(
        self,
        obj_type: int | None = None,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        op: int | None = None,
        attrop: int | None = None,
        bslist: list[Status] | None = None,
        idonly: bool = True,
        grandtotal: bool = False,
        db_access: Any = None,
        runas: User = None,
        resolve_indirectness: bool = False,
    ) -> dict[str, Any]:
        """Pick objects: ``filter(NODE, {"state": "free"})`` gives ``{"state=free": [ids]}``.

        With ``idonly=False`` the lists hold the objects' status.
        """
        census = Census(attrib, op, attrop)
        asked = (id, extend, logging.INFO, db_access, runas, resolve_indirectness)
        objects = self._objects(obj_type, census, bslist, *asked)
        if grandtotal:
            return census.totals(objects)
        found = census.groups(objects).items()
        return {key: [each["id"] if idonly else each for each in group] for key, group in found}

    def _objects(
        self, kind: int | None, census: Census, given: list[Status] | None, *asked: Any
    ) -> list[Status]:
        kind = c.SERVER if kind is None else kind
        return self._server.status(kind, census.names, *asked) if given is None else given
