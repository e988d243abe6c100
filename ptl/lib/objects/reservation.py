"""``Reservation``: an advance, standing, job-specific or maintenance reservation."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.core import ifl
from ptl.lib.core.users import TEST_USER, PbsUser
from ptl.lib.objects.arguments import Submission, flags
from ptl.lib.objects.resource_resv import ResourceResv

_DEFAULT_START = 36 * 3600
_DEFAULT_END = 72 * 3600


class Reservation(ResourceResv):
    """A request for ``pbs_rsub``; by default, for 36 to 72 hours from now.

    Start and end are seconds since the epoch. ``hosts`` makes it a maintenance reservation.
    """

    dflt_attributes: dict[str, Any] = {}  # noqa: RUF012

    def __init__(
        self,
        username: PbsUser | str | None = TEST_USER,
        attrs: Mapping[str, Any] | None = None,
        hosts: Iterable[str] | None = None,
    ) -> None:
        wanted = dict(attrs or {})
        if ifl.ATTR_job not in wanted:
            now = int(time.time())
            wanted.setdefault(ifl.ATTR_resv_start, str(now + _DEFAULT_START))
            if ifl.ATTR_resv_duration not in wanted:
                wanted.setdefault(ifl.ATTR_resv_end, str(now + _DEFAULT_END))
        super().__init__(username, wanted, self.dflt_attributes)
        self.hosts = list(hosts or ())

    def set_variable_list(self, user: PbsUser | str | None, workdir: str | None = None) -> None:
        """Do nothing: ``pbs_rsub`` makes a reservation's variables itself."""

    def submission(self, platform: str, mock: bool) -> Submission:
        """Return what ``pbs_rsub`` is given, which is the same everywhere."""
        argv = flags(self.custom_attrs, "pbs_rsub")
        if self.hosts:
            argv += ["--hosts", *self.hosts]
        zone = self.custom_attrs.get(ifl.ATTR_resv_timezone)
        return Submission(argv, env={"PBS_TZID": str(zone)} if zone else {})
