"""What a job asks for, read from the objects of the server's ``pbs`` module."""

from __future__ import annotations

import grp
import pwd
import re
from collections.abc import Mapping
from typing import Any

from .pricing import ONE, QUEUE, Usage, decimal, quantity, rated_resources

DEFAULT_PROJECT = "_pbs_project_default"
#: The attribute that names a job's account, for each value of the setting ``charge_by``.
PAYER = {"project": "project", "account": "Account_Name", "group": "egroup"}

#: Who asks when a job comes from another server.
_DAEMONS = ("Server", "PBS_Server", "Scheduler")
_EXCLUSIVE = ("ND_DEFAULT_EXCL", "ND_FORCE_EXCL", "ND_DEFAULT_EXCLHOST", "ND_FORCE_EXCLHOST")


class Requests:
    """Turns jobs into usages, by a ledger's settings and rates."""

    def __init__(self, pbs: Any, settings: Mapping[str, Any], rates: Mapping[str, str]) -> None:
        self._pbs = pbs
        self._settings = settings
        self._rates = rates
        self._names = ["ncpus", *rated_resources(rates)]

    def asked(self, job: Any) -> Usage:
        """Return the request of a job that the server has."""
        walltime = seconds(resource(job.Resource_List, "walltime"))
        usage = Usage(
            job=str(job.id),
            project=str(getattr(job, PAYER[self._settings["charge_by"]]) or DEFAULT_PROJECT),
            seconds=self._settings["default_walltime"] if walltime is None else walltime,
            user=str(job.euser or ""),
            queue=str(job.queue),
        )
        return _with(usage, self._amounts(job.Resource_List))

    def placed(self, job: Any, asked: Usage) -> Usage:
        """Return what a job will keep from others: all of its vnodes, if it has them to itself."""
        names = re.findall(r"(?:^|\+)\(?([^:+()]+)", str(job.exec_vnode or ""))
        server = self._pbs.server()
        if not names or not self._is_exclusive(job, server.vnode(names[0])):
            return asked
        sizes = [self._amounts(server.vnode(name).resources_available) for name in set(names)]
        least = self._amounts(job.Resource_List)
        whole = {name: sum(size.get(name, 0) for size in sizes) for name in self._names}
        return _with(asked, {name: max(whole[name], least.get(name, 0)) for name in whole})

    def _is_exclusive(self, job: Any, vnode: Any) -> bool:
        place, pbs = resource(job.Resource_List, "place") or "", self._pbs
        if vnode is None or vnode.sharing == pbs.ND_IGNORE_EXCL:
            return False
        ways = _EXCLUSIVE[1::2] if "shared" in place else _EXCLUSIVE
        return "excl" in place or any(vnode.sharing == getattr(pbs, way) for way in ways)

    def submitted(self, job: Any, requestor: str) -> Usage | None:
        """Return the least that a new job can come to, before the server gives it its defaults.

        Return None if its account can't be told yet.
        """
        user = "" if job.User_List or requestor in _DAEMONS else requestor
        payer = self._new_payer(job, user)
        if payer is None:
            return None
        server = self._pbs.server()
        queue = job.queue or (server.default_queue and server.queue(str(server.default_queue)))
        asked = job.Resource_List
        walltime = resource(asked, "walltime") or resource(asked, "min_walltime")
        if queue and queue.queue_type == self._pbs.QTYPE_EXECUTION:
            name = str(queue.name)
            for limits in ("resources_default", "resources_max"):
                for owner in (queue, server):
                    walltime = walltime or resource(getattr(owner, limits), "walltime")
            walltime = walltime or str(self._settings["default_walltime"])
        else:
            name = cheapest_queue(self._rates)
        usage = Usage("", payer, seconds(walltime or "1") or 0, user=user, queue=name)
        return _with(usage, {"ncpus": ONE, **self._amounts(asked), **self._in_chunks(asked)})

    def _new_payer(self, job: Any, user: str) -> str | None:
        by = self._settings["charge_by"]
        if by == "group":
            groups = str(job.group_list or "")
            if groups or not user:
                return groups if re.fullmatch(r"[^@,]+", groups) else None
            try:
                return grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
            except KeyError:
                return None
        return str(getattr(job, PAYER[by]) or DEFAULT_PROJECT)

    def _amounts(self, resources: Any) -> dict[str, int]:
        texts = {name: resource(resources, name) for name in self._names}
        return {name: quantity(name, text) for name, text in texts.items() if text is not None}

    def _in_chunks(self, asked: Any) -> dict[str, int]:
        """Add up the rated resources in ``select``, or the processors in ``nodes``."""
        total: dict[str, int] = {}
        select = resource(asked, "select") or resource(asked, "nodes") or ""
        for chunk in filter(None, re.sub(r"\"[^\"]*\"|'[^']*'", "", select).split("+")):
            count = re.match(r"[0-9]+(?=:|$)", chunk)
            given = dict(re.findall(r"([\w-]+)=([0-9.]+(?:[kmgtp]?[bw])?)(?=:|$)", chunk.lower()))
            given = {"ncpus": given.get("ppn", "1"), "nodect": "1", **given}
            for name in given.keys() & self._names:
                in_bytes = name.endswith("mem") and given[name].isdigit()
                each = quantity(name, given[name] + "b" * in_bytes)
                total[name] = total.get(name, 0) + each * int(count.group() if count else 1)
        return total


def cheapest_queue(rates: Mapping[str, str]) -> str:
    """Return the best that a routed job can come to: the queue with the least factor under 1."""
    factors = [(float(rate), name) for name, rate in rates.items() if name.startswith(QUEUE)]
    return min([(1.0, QUEUE), *factors])[1][len(QUEUE) :]


def _with(usage: Usage, amounts: Mapping[str, int]) -> Usage:
    others = {name: decimal(value) for name, value in amounts.items() if name != "ncpus"}
    return usage._replace(processors=amounts.get("ncpus", 0) // ONE, resources=others)


def resource(resources: Any, name: str) -> str | None:
    """Return a resource's text; None if it is unset, or the server doesn't define it."""
    try:
        value = None if resources is None else resources[name]
    except (AttributeError, KeyError):
        return None
    return None if value is None else str(value)


def seconds(duration: str | None) -> int | None:
    """Read ``HH:MM:SS``, or a part of that from the right."""
    if duration is None:
        return None
    parts = duration.partition(".")[0].split(":")
    return sum(int(part or 0) * 60**place for place, part in enumerate(parts[::-1]))
