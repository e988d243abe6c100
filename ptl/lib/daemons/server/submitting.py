"""Submitting jobs and reservations."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.waiting.delivery import give_resources_time
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.core.users import user_name
from ptl.lib.daemons.server.session import Session, w_option
from ptl.lib.objects.environment import exported
from ptl.lib.objects.interactive import InteractiveJob
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

logger = logging.getLogger(__name__)


class Submitting:
    """``submit`` and ``submit_many``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session
        self._in_bulk = False

    def submit(
        self,
        obj: Any,
        script: str | None = None,
        extend: str | None = None,
        submit_dir: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Submit a ``Job`` or a ``Reservation`` as its user, from that user's home; return its id.

        ``script`` is the path of a script to run. Raises ``PbsSubmitError``.
        """
        server, session = self._server, self._session
        context = session.daemon.context
        give_resources_time(session.daemon)
        client = session.connection.client
        is_job = not isinstance(obj, Reservation)
        asked = obj
        if script:
            asked = copy.copy(obj)
            asked.script = script
        what = asked.submission(client.host.platform, context.options.mock_mom)
        argv = [*w_option(extend), *what.argv]
        user = user_name(obj.username)
        cwd = submit_dir or self._home_of(user)
        env = what.env | exported(client.host, env or {})
        id = None
        if is_job and ifl.ATTR_inter in obj.custom_attrs:
            command = client.host.terminal_command(
                client.command(["qsub", *argv]), user=user, cwd=cwd, env=client.environment(env)
            )
            id = InteractiveJob(obj, command).submit()
        elif is_job and client.libpbs:
            eager = self._in_bulk or session.mode == c.PTL_API
            id = client.libpbs.submit(user, argv, cwd, env, what.stdin, eager=eager)
        if id is None:
            command = ["qsub" if is_job else "pbs_rsub", *argv]
            result = session.request(
                command, PbsSubmitError, user, stdin=what.stdin, cwd=cwd, env=env
            )
            id = "".join(result.out[:1]).partition(" ")[0]
        session.daemon.changes.jobs += is_job
        logger.info("submitted %s as %s: %s", id, user, " ".join(argv))
        (server.jobs if is_job else server.reservations)[id] = obj
        obj.server[server.hostname] = id
        return id

    def submit_interactive_job(self, job: Job, cmd: Sequence[str]) -> str:
        """Run a whole ``qsub -I`` command where the tests run, and type the job's script."""
        id = InteractiveJob(job, cmd).submit()
        self._session.daemon.changes.jobs += 1
        self._server.jobs[id] = job
        return id

    def _home_of(self, user: str | None) -> str | None:
        host = self._session.connection.client.host
        try:
            return host.home(user or host.login)
        except KeyError:
            raise PbsSubmitError(
                rc=1, msg=[f"{host.name} has no user {user}: run pbs_config --make-ug"]
            ) from None

    def submit_many(self, jobs: Any, count: int = 1, submit_dir: str | None = None) -> list[str]:
        """Submit a ``Job``, or each of several, ``count`` times; return the ids in order.

        Jobs go through ``libpbs`` wherever they come out as ``qsub``'s would. The first refusal
        raises ``PbsSubmitError``, whose ``rv`` lists the jobs that were accepted before it.
        """
        if isinstance(count, bool) or not isinstance(count, int) or count < 0:
            raise ValueError(f"count must be a whole number, 0 or more, not {count!r}")
        ids: list[str] = []
        self._in_bulk = True
        try:
            for job in jobs if isinstance(jobs, Iterable) else [jobs]:
                for _ in range(count):
                    ids.append(self._server.submit(job, submit_dir=submit_dir))
        except PbsSubmitError as error:
            error.rv = ids
            raise
        finally:
            self._in_bulk = False
        return ids
