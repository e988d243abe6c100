"""Working out ``job_sort_formula`` as the scheduler would."""

import re
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.waiting.values import amount
from ptl.lib.core import constants as c
from ptl.lib.daemons.server.session import Session
from ptl.lib.formats.formula import MATH, evaluate
from ptl.lib.formats.status import Status

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class Formula:
    """``evaluate_formula``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def evaluate_formula(
        self,
        jobid: str | None = None,
        formula: str | None = None,
        full: bool = True,
        include_running_jobs: bool = False,
        exclude_subjobs: bool = True,
    ) -> Any:
        """Work out ``job_sort_formula`` for queued jobs: ``{id: (expression, value)}``.

        With a ``jobid`` and ``full=False``, only that job's value. None if there is no formula.
        """
        formula = formula or self._session.connection.setting("job_sort_formula")
        if not formula:
            return None
        queues = {queue["id"]: queue for queue in self._session.connection.look(c.QUEUE)}
        values = {}
        for job in self._server.status(c.JOB, id=jobid, extend=None if exclude_subjobs else "t"):
            if jobid or include_running_jobs or job["job_state"] == "Q":
                text = self._expression(formula, job, queues[job["queue"]])
                values[job["id"]] = (text, evaluate(text, {}))
        return next(iter(values.values()))[1] if jobid and not full else values

    def _expression(self, formula: str, job: Status, queue: Status) -> str:
        """Return the formula with a job's numbers in place of the names."""

        def number(word: re.Match[str]) -> str:
            name = word[0]
            if name in MATH and f"Resource_List.{name}" not in job:
                return name
            if name in ("fair_share_perc", "fairshare_perc"):
                scheduler = self._server.schedulers["default"]
                entity = job[scheduler.sched_config["fairshare_entity"]]
                share: Any = scheduler.fairshare.query_fairshare(name=entity)
                return str(share.perc["TREEROOT"] / 100 if share else 0)
            special = {
                "queue_priority": queue.get("Priority"),
                "job_priority": job.get("Priority"),
                "eligible_time": job.get("eligible_time"),
            }
            return str(amount(special.get(name) or job.get(f"Resource_List.{name}", "0")))

        return re.sub(r"(?<![\w.])[A-Za-z_]\w*", number, formula)
