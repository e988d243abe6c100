"""``Inquiry``: one method for each thing that ``pbs_stat`` can be asked."""

import argparse
import functools
import re
import time
from dataclasses import asdict

from ptl.lib.cluster.client.commands import is_gone
from ptl.lib.cluster.current import current, get_host
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError
from ptl.lib.daemons.scheduler.fairshare import FairshareNode
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.handle import Server
from ptl.lib.daemons.server.reports import amounts
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.registry import Hosts
from ptl.lib.shell.cliutils import CliUtils
from ptl.utils.stat import summary
from ptl.utils.stat.selecting import Choice, accounting_records, show

#: The actions that need the scheduler's files or programs.
_ON_THE_SERVER = ("--fairshare-tree", "--eval-formula", "--report", "--report-twiki")


class Inquiry:
    """Answers from a live server, or from a snapshot or listings. ``given`` has the flags."""

    def __init__(self, given: argparse.Namespace) -> None:
        self._given = given
        self._kind: int | None = given.kind
        self._choice = Choice.parse(given.kind, given.attrs, given.resources)
        named = {name: getattr(given, name) for name in ("user", "group", "project")}
        self._entity = {name: value for name, value in named.items() if value}

    @functools.cached_property
    def _server(self) -> Server:
        given = self._given
        if given.snap or given.files:
            return Server(snap=given.snap, snapmap=given.files, stat=False)
        here = get_host()
        if not given.host and here.existing([here.conf_file]):
            conf = here.read_conf()
            # A login node's own commands reach the server, to which its users can't log in.
            if conf.get("PBS_START_SERVER") == "1" or given.action not in _ON_THE_SERVER:
                current().context.hosts = Hosts(lambda name: here)
            return Server(conf.get("PBS_SERVER"), stat=False)
        return Server(given.host, stat=False)

    def _look(self, kind: int, extend: str | None = None) -> list[Status]:
        server = self._server
        live_jobs = kind == c.JOB and not (server.snap or server.snapmap)
        hidden = live_jobs and self._look(c.SERVER)[0].get("query_other_jobs") != "True"
        try:
            return server.status(kind, extend=extend, runas=ROOT if hidden else None, logerr=False)
        except PbsStatusError as error:
            if is_gone(error):
                return []
            raise

    def _objects(self, singly: bool = False) -> list[Status]:
        """Return all that ``--id`` leaves. ``singly``, an array is its unfinished subjobs."""
        given, kind = self._given, self._kind
        if kind is None:
            objects = accounting_records(given.accounting, given.key or "E")
        else:
            objects = self._look(kind, "t" if kind == c.JOB else None)
        if given.resolve_indirectness:
            objects = amounts.direct(objects)
        self._choice.vet(kind, objects)
        if given.id:
            short = kind in (c.JOB, c.RESV, None) and "." not in given.id
            ids = (each["id"].partition(".")[0] if short else each["id"] for each in objects)
            objects = [each for each, id in zip(objects, ids, strict=True) if id == given.id]
            if not objects:
                noun = "record of" if kind is None else c.PBS_OBJ_MAP[kind]
                raise ValueError(f"there is no {noun} {given.id!r}")
        if singly and kind is None:  # PBS also writes a record for the array as a whole.
            listed = amounts.expanded_arrays(objects)
            return [record for record in objects if record["id"] not in listed]
        if singly and kind == c.JOB:
            return [job for job in amounts.single_jobs(objects) if job.get("job_state") != "X"]
        return objects

    def listing(self) -> None:
        heading = ("&&" if self._choice.every else ",").join(self._choice.terms)
        show(self._choice.narrowed(self._objects()), self._given.form, heading)

    def count(self) -> None:
        print(*self._choice.counts(self._kind, self._objects(singly=True)), sep="\n")

    def total(self) -> None:
        if not self._choice.terms:
            raise ValueError("name what to add up, with -a or -r")
        objects = self._objects(singly=True)
        counted = [*filter(amounts.is_up, objects)] if self._kind == c.NODE else objects
        print(*self._choice.totals(counted), sep="\n")

    def resources_set(self) -> None:
        print(*BatchUtils().list_resources(self._kind, self._objects()), sep="\n")

    def classes(self) -> None:
        objects = self._objects()
        if self._kind == c.JOB:
            objects = [job for job in objects if not re.search(r"\[\d", job["id"])]
        objects = self._choice.matching(objects) if self._choice.conditions else objects
        op = c.RESOURCES_TOTAL if self._given.totals else c.RESOURCES_AVAILABLE
        self._server.show_equivalence_classes(None, self._kind, self._choice.names, objects, op)

    def holes(self) -> None:
        nodes = self._look(c.NODE)
        self._choice.vet(c.NODE, nodes)
        if self._choice.conditions:
            nodes = self._choice.matching(amounts.direct(nodes))
        file = self._given.dedtime_file
        found = self._server.whats_available(self._choice.names, nodes=nodes, dedicated_time=file)
        self._server.show_whats_available(found)

    def utilization(self) -> None:
        names = [name.removeprefix(amounts.AVAILABLE) for name in self._choice.terms]
        lines = summary.utilization_lines(self._server, self._look(c.NODE), names, self._entity)
        print(*lines, sep="\n")

    def _limits(self) -> list[Status]:
        asked = [(name[0], value) for name, value in self._entity.items()]
        info = self._server.limits_info
        return [row for entity in asked for row in info(*entity)] if asked else info()

    def limits(self) -> None:
        show(self._limits(), self._given.form)

    def over_soft_limits(self) -> None:
        soft = (row for row in self._limits() if row["limit_type"].endswith("_soft"))
        show([row for row in soft if float(row["remainder"]) < 0], self._given.form)

    def formula(self) -> None:
        running = bool(self._given.include_running_jobs)
        if self._given.id:
            self._objects()  # which refuses a job that there is not
        values = self._server.evaluate_formula(self._given.id, include_running_jobs=running)
        if values is None:
            raise ValueError("the server has no job_sort_formula")
        for id, (expression, value) in sorted(values.items(), key=lambda pair: -pair[1][1]):
            print(f"{id}: {expression} = {value}")

    def fairshare(self) -> None:
        found = Scheduler(self._server).fairshare.query_fairshare(self._given.entity)
        rows = []
        for node in [found] if isinstance(found, FairshareNode) else found:
            row = asdict(node)
            rows.append(
                {
                    "id": row["name"],
                    "cgroup": row["id"],
                    "group": row["parent_id"],
                    "parent": row["parent_name"],
                    "nshares": row["nshares"],
                    "shares_perc": row["perc"]["TREEROOT"],
                    "usage": row["usage"],
                }
            )
        show(rows, self._given.form)

    def ports(self) -> None:
        host = self._given.host or get_host().name
        ports = CliUtils.priv_ports_info(self._given.host)
        print(f"Privilege ports in use:\n\t{host}: {','.join(map(str, ports))}")
        print(f"\nTotal on {host}: {len(ports)}")

    def mode(self) -> None:
        print(self._server.get_op_mode())

    def report(self, twiki: bool = False) -> None:
        source = self._given.snap or ", ".join(self._given.files.values())
        if not source:
            self._look(c.SERVER)  # One that is down is an error, not a report of unknowns.
        print(summary.site_report(self._server, self._look, source or time.ctime(), twiki))

    def twiki_report(self) -> None:
        self.report(twiki=True)
