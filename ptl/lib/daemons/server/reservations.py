"""Making and altering reservations, with the checks that go with it."""

import os
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsResvAlterError, PtlExpectError
from ptl.lib.core.units import duration_seconds
from ptl.lib.core.users import TEST_USER
from ptl.lib.daemons.server.session import Session, User
from ptl.lib.objects.reservation import Reservation

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

_CONFIRMED = (c.MATCH_RE, "RESV_CONFIRMED|2")
_RUNNING = (c.MATCH_RE, "RESV_RUNNING|5")
#: What ``alter_a_reservation`` can expect, by ``whichMessage``.
_REFUSED, _ACCEPTED, _UNANSWERED, _DENIED = range(4)
_ANSWERS = {_ACCEPTED: "CONFIRMED", _UNANSWERED: "UNCONFIRMED", _DENIED: "DENIED"}
_OUTCOMES = {_ACCEPTED: "confirmed", _DENIED: "denied"}
_ANSWER_SECONDS = 60


def _stamp(when: float) -> str:
    return time.strftime("%Y%m%d%H%M.%S", time.localtime(when))


def _require(held: object, problem: str) -> None:
    if not held:
        raise PtlExpectError(rv=False, rc=1, msg=problem)


class Reserving:
    """``submit_resv`` and ``alter_a_reservation``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def submit_resv(
        self,
        offset: int,
        duration: int,
        select: str = "1:ncpus=1",
        rrule: str = "",
        conf: Mapping[str, str] | None = None,
        confirmed: bool = True,
    ) -> tuple[str, int, int]:
        """Reserve from ``offset`` seconds on, as ``TEST_USER``; return the id, start and end.

        With ``rrule`` it is a standing one, in the zone that ``PBS_TZID`` names in ``conf`` or in
        the environment.
        """
        start = int(time.time()) + offset
        attrs: dict[str, Any] = {
            ifl.ATTR_resv_start: start,
            ifl.ATTR_resv_end: start + duration,
            "Resource_List.select": select,
        }
        if rrule:
            zone = {**os.environ, **(conf or {})}.get("PBS_TZID", "Asia/Kolkata")
            attrs |= {ifl.ATTR_resv_rrule: rrule, ifl.ATTR_resv_timezone: zone}
            attrs[ifl.ATTR_resv_standing] = "1"
        id = self._server.submit(Reservation(TEST_USER, attrs))
        if confirmed:
            self._server.expect(c.RESV, {"reserve_state": _CONFIRMED}, id=id)
        return id, start, start + duration

    def alter_a_reservation(
        self,
        r: str,
        start: int,
        end: int,
        shift: int = 0,
        alter_s: bool = False,
        alter_e: bool = False,
        whichMessage: int = _ACCEPTED,
        confirm: bool = True,
        check_log: bool = True,
        interactive: int = 0,
        sequence: int = 1,
        a_duration: int | str | None = None,
        select: str | None = None,
        extend: str | None = None,
        runas: User = None,
        sched_down: bool = False,
    ) -> tuple[int, int]:
        """Shift or resize a reservation, check what came of it, and return the times asked for.

        ``whichMessage`` is what to expect: 0 an error, 1 confirmed, 2 unconfirmed, 3 denied, or -1
        only that the request is taken. ``sequence`` counts the reservation's answers of that kind,
        this one included. ``confirm=False`` says that it is running. The server must log at
        ``log_events`` 4095.
        """
        new_start, new_end = start + shift * alter_s, end + shift * alter_e
        attrs: dict[str, Any] = {}
        if alter_s:
            attrs[ifl.ATTR_resv_start] = _stamp(new_start)
        if alter_e:
            attrs[ifl.ATTR_resv_end] = _stamp(new_end)
        if interactive:
            attrs[ifl.ATTR_inter] = interactive
        seconds = duration_seconds(str(a_duration)) if a_duration else None
        if seconds:
            attrs[ifl.ATTR_resv_duration] = a_duration
            if alter_e and not alter_s:
                new_start = new_end - seconds
            elif not alter_e:
                new_end = new_start + seconds
        if select:
            attrs["Resource_List.select"] = select
        began = time.time()
        if whichMessage == _REFUSED:
            try:
                self._server.alterresv(r, attrs, extend, runas)
            except PbsResvAlterError:
                return start, end
            _require(False, f"pbs_ralter accepted {attrs} for {r}, and should have refused")
        self._server.alterresv(r, attrs, extend, runas)
        answer = _ANSWERS.get(whichMessage) if interactive > 0 else "ALTER REQUESTED"
        said = self._server.last_out[:1]
        _require(
            answer is None or said == [f"pbs_ralter: {r} {answer}"],
            f"pbs_ralter said {said}, not {answer}",
        )
        if check_log:
            self._server.log_match(f"Resv;{r};Attempting to modify reservation", starttime=began)
        if whichMessage == _ACCEPTED:
            wanted: dict[str, Any] = {"Resource_List.select": select} if select else {}
            wanted |= {ifl.ATTR_resv_start: time.ctime(new_start)} if alter_s else {}
            wanted |= {ifl.ATTR_resv_end: time.ctime(new_end)} if alter_e else {}
            wanted |= {ifl.ATTR_resv_duration: seconds} if seconds else {}
            wanted |= {} if sched_down else {"reserve_state": _CONFIRMED if confirm else _RUNNING}
            self._server.expect(c.RESV, wanted, id=r)
            if check_log and not sched_down:
                record = rf";Y;{re.escape(r)};.* start={new_start} end={new_end} "
                self._server.accounting_match(record, regexp=True, starttime=began)
        if check_log and not sched_down and whichMessage in _OUTCOMES:
            self._await_answers(f"Resv;{r};Reservation alter {_OUTCOMES[whichMessage]}", sequence)
        return new_start, new_end

    def _await_answers(self, text: str, number: int) -> None:
        daemon = self._session.daemon

        def logged() -> int:
            return sum(text in line.text for line in daemon.log.fresh())

        def failure() -> PtlExpectError:
            words = f"the server logged {text!r} {logged()} times, not {number}"
            return PtlExpectError(rv=False, rc=1, msg=words)

        daemon.context.wait_until(lambda: logged() >= number, _ANSWER_SECONDS, failure)
