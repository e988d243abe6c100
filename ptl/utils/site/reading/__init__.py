"""Reading a ``Site`` from a snapshot, or from the plain files that an admin has saved."""

import os
from pathlib import Path

from ptl.lib.core import constants as c
from ptl.lib.formats.status import parse_status
from ptl.lib.hosts.archived import members
from ptl.utils.analysis.reading.sources import ACCOUNTING, AnalysisError, Finder
from ptl.utils.site.model import Attributes, Site
from ptl.utils.site.reading import listings, plain, snapshot

__all__ = ["add_logged_accounts", "read_jobs", "read_site"]


def read_site(path: str | os.PathLike[str]) -> Site:
    """Return the site in a snapshot's archive or folder, or in plain files. Nothing is unpacked.

    Raise ``ValueError`` for what is neither, or cannot be read.
    """
    source = Path(path)
    try:
        site = (snapshot if snapshot.is_one(source) else plain).read(source)
    except OSError as error:
        raise ValueError(
            f"cannot read {error.filename or source}: {error.strerror or error}"
        ) from None
    if not (site.server or site.queues or site.nodes):
        raise ValueError(
            f"{source} describes no server, queue or node: expected a snapshot, or the output of "
            "qmgr -c 'print server' and pbsnodes -av"
        )
    if not (site.server or site.queues):
        site.queues["workq"] = {"queue_type": "Execution", "enabled": "True", "started": "True"}
        site.server["default_queue"] = "workq"
        site.omit("server and queues", "they were not given, so the clone has PBS's defaults")
    for name, scheduler in site.schedulers.items():
        if "sched_config" not in scheduler.files:
            site.omit(f"sched {name} sched_config", "it was not given, so it is PBS's default")
    return site


def read_jobs(path: Path) -> dict[str, Attributes]:
    """Return the unfinished jobs in a snapshot, by id. Raise ``ValueError`` if it lists none."""
    for _, data in members(path, snapshot.JOBS.__eq__) if snapshot.is_one(path) else ():
        jobs = {job["id"]: job for job in parse_status(listings.text_of(data), c.JOB)}
        for id, job in jobs.items():
            needed = {"job_state", "queue", "Job_Owner"}
            needed |= {"exec_vnode"} if job.get("job_state") == "R" else set()
            if lacking := needed - job.keys():
                raise ValueError(f"{path}: job {id} has no {min(lacking)}")
        return jobs
    raise ValueError(f"{path} is not a snapshot with jobs: it has no {snapshot.JOBS}")


def add_logged_accounts(site: Site, logs: Path) -> None:
    """Give a site the users and groups in an accounting log, or in a folder of them."""
    seen = Site()
    try:
        for file in Finder().files([str(logs)], ACCOUNTING):
            listings.accounts(seen, b"".join(file.blocks()))
    except AnalysisError as error:
        raise ValueError(str(error)) from None
    if not seen.users:
        raise ValueError(f"{logs} holds no accounting record that names a user")
    for user, groups in seen.users.items():
        site.add_user(user, groups)
