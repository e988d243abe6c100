"""``expect``, ``counter`` and ``filter``."""

import logging
from typing import TYPE_CHECKING, Any, NamedTuple

from ptl.lib.cluster.current import current
from ptl.lib.cluster.waiting.conditions import asked_ids, wants_every
from ptl.lib.cluster.waiting.counting import Census
from ptl.lib.cluster.waiting.evidence import Evidence
from ptl.lib.cluster.waiting.expecting import Wait
from ptl.lib.cluster.waiting.matcher import Expectation
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import ANY, default_of
from ptl.lib.core.errors import PtlExpectError, WrongCheck
from ptl.lib.core.users import user_name
from ptl.lib.daemons.server.actions import ExpectAction, Turns
from ptl.lib.daemons.server.session import Session, User
from ptl.lib.formats.commands import Attributes
from ptl.lib.formats.status import Status

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class _Asked(NamedTuple):
    """What ``counter`` and ``filter`` hand on to ``status``, in its order."""

    id: Any
    extend: str | None
    level: int
    db_access: Any
    runas: User
    resolve_indirectness: bool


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
        scheduling cycle. ``msg`` goes into the error. A check that could never mean what it says
        raises ``ValueError``, and fails the test even if that is caught.
        """
        server, session = self._server, self._session
        attempts = server.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        pause = server.ptl_conf["attempt_interval"] if interval is None else interval
        with self._evidence(obj_type) as evidence:
            ids = asked_ids(obj_type, id, extend)
            every = wants_every(attrop, usually=True)
            wanted = Expectation(obj_type, attrib, op, every, count, evidence)
            named = ids[0] if len(ids) == 1 else ids
            asked = (
                current().settling,
                obj_type,
                wanted,
                evidence,
                named,
                extend,
                user_name(runas),
                level,
            )
            call = (server, obj_type, attrib, id, op, attrop)
            turns = Turns(server.actions, trigger_sched_cycle, pause, *call)
            hearers = (server.update_attributes, turns.take)
            wait = Wait(session.daemon, session.connection, *asked, server.jobs, *hearers)
            try:
                wait.run(offset or 0, attempts - attempt, pause, turns.cycles, msg)
            except PtlExpectError:
                evidence.require_names(wanted.names)
                raise
            evidence.require_names(wanted.names)
        return True

    def add_expect_action(
        self, name: str | None = None, action: ExpectAction | None = None
    ) -> None:
        """Have ``expect`` take an action between attempts, under this name if one is given."""
        if action is None:
            raise ValueError("add_expect_action needs an action")
        action.name = name or action.name
        self._server.actions.add_action(action, self._server.shortname)

    def get_special_attr_val(self, obj_type: int, attr: str, id: str | None = None) -> str | None:
        """Return the value that PBS gives an attribute when it is unset; None if none is fixed."""
        found = self._session.connection.look(obj_type, id) if id else []
        value = default_of(obj_type, found[0] if found else {}, attr)
        return None if value == ANY else value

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
        asked = _Asked(id, extend, level, db_access, runas, resolve_indirectness)
        with self._evidence(obj_type) as evidence:
            if not idonly:
                raise WrongCheck("counter gives numbers: use filter(idonly=False) for the objects")
            census = Census(obj_type, attrib, op, attrop, evidence)
            objects = self._objects(obj_type, census, evidence, bslist, asked)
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
        asked = _Asked(id, extend, logging.INFO, db_access, runas, resolve_indirectness)
        with self._evidence(obj_type) as evidence:
            if grandtotal and not idonly:
                raise WrongCheck("grandtotal gives sums, so idonly=False does nothing")
            census = Census(obj_type, attrib, op, attrop, evidence)
            objects = self._objects(obj_type, census, evidence, bslist, asked)
            if grandtotal:
                return census.totals(objects)
            found = census.groups(objects).items()
        return {key: [each["id"] if idonly else each for each in group] for key, group in found}

    def _evidence(self, kind: int | None) -> Evidence:
        return Evidence(self._session.daemon, self._session.connection, kind)

    def _objects(
        self,
        kind: int | None,
        census: Census,
        evidence: Evidence,
        objects: list[Status] | None,
        asked: _Asked,
    ) -> list[Status]:
        if objects is None:
            kind = c.SERVER if kind is None else kind
            ids = asked_ids(kind, asked.id, asked.extend)
            # With "id" among the names, an object that has none of the others is listed too.
            objects = self._server.status(kind, [*census.names, "id"], ids or None, *asked[1:])
            if len(objects) < len(ids) > 1:
                raise WrongCheck(f"not all of {', '.join(ids)} exist")
        elif idle := [name for name, value in asked._asdict().items() if value and name != "level"]:
            raise WrongCheck(f"{idle[0]} does nothing beside bslist, as PBS is not asked")
        evidence.note_look(census.names, objects)
        evidence.require_names(census.names)
        return objects
