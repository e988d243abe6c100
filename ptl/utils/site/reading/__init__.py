"""Reading a ``Site`` from a snapshot, or from the plain files that an admin has saved."""

import os
from pathlib import Path

from ptl.utils.site.model import Site
from ptl.utils.site.reading import plain, snapshot

__all__ = ["read_site"]


def read_site(path: str | os.PathLike[str]) -> Site:
    """Return the site in a snapshot's archive or folder, or in plain files. Nothing is unpacked.

    Raise ``ValueError`` for what is neither, or cannot be read.
    """
    source = Path(path)
    try:
        site = (snapshot if snapshot.is_one(source) else plain).read(source)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or source}: {error.strerror}") from None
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
