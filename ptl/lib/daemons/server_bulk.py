"""Submitting many jobs in one call."""

from collections.abc import Iterable
from typing import Any

from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.daemons.server_jobs import ServerJobs


class ServerBulk(ServerJobs):
    """``submit_many``."""

    _in_bulk = False

    def _eager(self) -> bool:
        return self._in_bulk or super()._eager()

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
                    ids.append(self.submit(job, submit_dir=submit_dir))
        except PbsSubmitError as error:
            error.rv = ids
            raise
        finally:
            self._in_bulk = False
        return ids
