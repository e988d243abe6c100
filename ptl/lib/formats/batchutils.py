"""``BatchUtils``: the conversions that suites reach through ``self.server.utils``."""

import operator
import re
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from ptl.lib.core import constants as c
from ptl.lib.core.types import (
    PbsAttribute,
    PbsTypeExecHost,
    PbsTypeExecVnode,
    PbsTypeFGCLimit,
    PbsTypeSelect,
)
from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.status import only, parse_status
from ptl.lib.formats.text import decode, listed

#: How commands print a time.
CTIME = "%a %b %d %H:%M:%S %Y"

_KEY_WITH_OPERATOR = re.compile(r"(.*?)(<=|>=|!=|=|<|>|~)(.*)", re.DOTALL)
_DEDICATED = re.compile(r"\s*(\S+\s+\d+:\d+)\s+(\S+\s+\d+:\d+)")
_ARRAY = re.compile(r"\d+\[(\d*)\]")
_VNODE_ATTRIBUTES = ("resources_available.", "sharing", "priority", "Priority")
_ORDERINGS = {
    c.LT: operator.lt,
    c.LE: operator.le,
    c.EQ: operator.eq,
    c.NE: operator.ne,
    c.GE: operator.ge,
    c.GT: operator.gt,
}
#: An attribute that only objects of one kind have.
_TELLTALES = {
    "job_state": c.JOB,
    "Job_Name": c.JOB,
    "queue_type": c.QUEUE,
    "server_state": c.SERVER,
    "ntype": c.NODE,
    "reserve_state": c.RESV,
    "sched_host": c.SCHED,
}
#: How the listing of each kind of object begins. That of ``pbsnodes`` begins with a bare name.
_HEADINGS = {
    "Job Id:": c.JOB,
    "Resv ID:": c.RESV,
    "Server": c.SERVER,
    "Queue": c.QUEUE,
    "Sched": c.SCHED,
    "Hook": c.HOOK,
    "Resource": c.RSC,
}

Status = Mapping[str, Any]


def _version(version: object) -> list[tuple[int, str]]:
    """Return a key that orders versions part by part, numbers by their value."""
    parts = re.findall(r"(\d+)|([a-zA-Z]+)", str(version))
    return [(int(number or -1), letters) for number, letters in parts]


class BatchUtils:
    """Conversions of times, attribute values and status dictionaries."""

    # Times.

    def convert_seconds_to_datetime(
        self, tm: float | str, fmt: str | None = None, seconds: bool = True
    ) -> str:
        """Write an epoch time in ``fmt``; by default as ``qsub -a`` and ``pbs_rsub`` take it."""
        default = "%Y%m%d%H%M.%S" if seconds else "%Y%m%d%H%M"
        return time.strftime(fmt or default, time.localtime(int(float(tm))))

    def convert_stime_to_seconds(self, st: Any) -> Any:
        """Return the epoch time of a date as commands print it, and anything else unchanged."""
        try:
            return time.mktime(time.strptime(st, CTIME))
        except (TypeError, ValueError):
            return st

    def convert_time(self, val: str | int, fmt: str = CTIME) -> int:
        """Return the epoch time of a date in ``fmt``, or of a number."""
        return int(val) if str(val).isdigit() else self.convert_datetime_to_epoch(str(val), fmt)

    def convert_datetime_to_epoch(self, mdyhms: str, fmt: str = "%m/%d/%Y %H:%M:%S") -> int:
        """Return the epoch time of a local date."""
        return int(time.mktime(time.strptime(mdyhms, fmt)))

    def convert_duration(self, val: str | float) -> int:
        """Return the seconds in ``[[hours:]minutes:]seconds``; raise ``ValueError`` otherwise."""
        return duration_seconds(str(val))

    def convert_dedtime(self, dtime: str) -> tuple[int, int] | tuple[None, None]:
        """Return the start and end of a line of ``dedicated_time``, or two Nones."""
        match = _DEDICATED.match(dtime)
        if not match:
            return None, None
        start, end = (self.convert_datetime_to_epoch(t, "%m/%d/%Y %H:%M") for t in match.groups())
        return start, end

    # Attribute values.

    isfloat = staticmethod(PbsAttribute.isfloat)
    decode_value = staticmethod(PbsAttribute.decode_value)
    random_str = staticmethod(PbsAttribute.random_str)

    def parse_select(self, s: str | None = None) -> PbsTypeSelect | None:
        """Return the chunks of a ``select`` or ``schedselect``."""
        return None if s is None else PbsTypeSelect(s)

    def parse_execvnode(self, s: str | None = None) -> PbsTypeExecVnode | None:
        """Return the chunks of an ``exec_vnode``."""
        return None if s is None else PbsTypeExecVnode(s)

    def parse_exechost(self, s: str | None = None) -> list[dict[str, dict[str, Any]]] | None:
        """Return ``{host: {"task": ..., "ncpus": ...}}`` for each entry of an ``exec_host``."""
        return None if s is None else PbsTypeExecHost(s).hosts

    def anupbs_exechost_numhosts(self, s: str | None = None) -> int:
        """Return how many hosts an ANU PBS ``exec_host``, such as ``n[1-3,7]/cpus=0``, names."""
        ranges = re.search(r"\[([\d,-]+)\]", s or "")
        if not ranges:
            return int(bool(s))
        ends = (part.split("-") for part in ranges[1].split(","))
        return sum(int(each[-1]) - int(each[0]) + 1 for each in ends)

    def parse_fgc_limit(self, limstr: str | None = None) -> tuple[str, str, str, str, str] | None:
        """Split ``max_run_res.ncpus=[u:bob=3]`` into its five parts; None if it is no limit."""
        attribute, _, value = (limstr or "").partition("=")
        try:
            it = PbsTypeFGCLimit(attribute.strip(), value.strip('"'))
        except ValueError:
            return None
        return it.limit_type, it.resource_name, it.entity_type, it.entity_name, it.amount

    def is_job_array(self, jobid: str) -> bool:
        """Tell whether this is the id of an array or of one of its subjobs."""
        return bool(_ARRAY.match(jobid))

    def is_subjob(self, jobid: str) -> str | bool:
        """Return a subjob's index, and False for any other job."""
        match = _ARRAY.match(jobid)
        return (match and match[1]) or False

    def convert_arglist(self, attr: str) -> str:
        """Return a job's ``argument_list`` as plain words."""
        return " ".join(filter(None, re.split(r"</?jsdl-hpcpa:Argument>", attr)))

    def convert_to_ascii(self, s: str) -> str:
        """Turn ``^A`` and its like, as commands print them, back into control characters."""
        return re.sub(r"\^([@-_])", lambda match: chr(ord(match[1]) - ord("@")), s)

    # Operators.

    def operator_in_attribute(self, attrib: str | Iterable[str]) -> bool:
        """Tell whether any name holds an operator, as ``job_state=R`` does."""
        return any(_KEY_WITH_OPERATOR.match(name) for name in listed(attrib))

    def convert_attributes_by_op(
        self, attributes: str | Iterable[str], setattrs: bool = False
    ) -> dict[str, tuple[int, str]]:
        """Turn ``ncpus>4`` into ``{"ncpus": (GT, "4")}``; ``setattrs`` keeps bare names too."""
        converted = {}
        for text in listed(attributes):
            if match := _KEY_WITH_OPERATOR.match(text):
                converted[match[1].strip()] = (c.PTL_STR_TO_OP[match[2]], match[3].strip())
            elif setattrs:
                converted[text] = (c.SET, "")
        return converted

    def command_to_op(self, cmd: int | None = None) -> int | None:
        """Return whether a ``qmgr`` command amounts to ``SET`` or to ``UNSET``."""
        return None if cmd is None else c.PBS_CMD_TO_OP.get(cmd, c.SET)

    def compare_versions(self, v1: object, v2: object, op: int | None = None) -> bool:
        """Compare two versions, such as ``19.1.3`` and ``23.06``, with an operator."""
        if op not in _ORDERINGS:
            raise ValueError(f"versions are compared with LT, LE, EQ, NE, GE or GT, not {op!r}")
        return bool(_ORDERINGS[op](_version(v1), _version(v2)))

    # Status dictionaries.

    def convert_to_dictlist(
        self,
        l: Iterable[str],  # noqa: E741
        attribs: str | Iterable[str] | None = None,
        mergelines: bool = True,
        id: str | None = None,
        obj_type: int | None = None,
    ) -> list[dict[str, str]]:
        """Return the objects in the lines of a listing, such as that of ``qstat -f``.

        ``attribs`` and ``id`` keep only those attributes and that object. Without ``mergelines``,
        a value that was wrapped ends with its first line.
        """
        lines = (line.rstrip("\r\n") for line in l if mergelines or not line.startswith("\t"))
        text = "\n".join(lines).lstrip("\ufeff\n")
        if obj_type is None:
            kinds = (kind for word, kind in _HEADINGS.items() if re.match(f"{word}:? ", text))
            obj_type = next(kinds, c.NODE)
        found = only(parse_status(text, obj_type), listed(attribs) if attribs else None)
        return [status for status in found if id in (None, status["id"])]

    def file_to_dictlist(
        self, fpath: str | Path, attribs: str | Iterable[str] | None = None, id: str | None = None
    ) -> list[dict[str, str]]:
        """Return the objects in a saved listing."""
        lines = decode(Path(fpath).read_bytes()).split("\n")
        return self.convert_to_dictlist(lines, attribs, id=id)

    def file_to_vnodedef(self, fpath: str | Path) -> str:
        """Return the vnode definition file for a saved ``pbsnodes -av``."""
        return self.dictlist_to_vnodedef(self.file_to_dictlist(fpath))

    def decode_dictlist(self, dict_list: Iterable[Status] | None = None) -> list[dict[str, Any]]:
        """Return statuses with numbers, sizes and durations as numbers, fit for JSON."""
        typed = PbsAttribute.decode_value
        return [{name: typed(value) for name, value in d.items()} for d in dict_list or ()]

    def filter_batch_status(
        self, bs: Iterable[Status], attrib: str | Iterable[str]
    ) -> list[Status]:
        """Return the statuses that have all of these attributes."""
        return [status for status in bs if status.keys() >= set(listed(attrib))]

    def get_objtype(self, d: Status | None = None) -> int | None:
        """Return the kind of object that a status describes."""
        return next((kind for name, kind in _TELLTALES.items() if name in (d or {})), None)

    def list_resources(self, objtype: int | None = None, objs: Iterable[Status] = ()) -> list[str]:
        """Return the resources that jobs or reservations ask for, or that other objects offer."""
        prefix = "Resource_List." if objtype in (c.JOB, c.RESV) else "resources_available."
        names = (name for status in objs for name in status if name.startswith(prefix))
        return list(dict.fromkeys(name.removeprefix(prefix) for name in names))

    def compare(self, obj1: Any, obj2: Any, showdiff: bool = False) -> int:
        """Return 0 if two objects have the same attributes, or else 1; ``showdiff`` prints both."""
        one, other = obj1.attributes, obj2.attributes
        names = [n for n in {**one, **other} if str(one.get(n)) != str(other.get(n))]
        for name in names if showdiff else ():
            print(f"{name}: {one.get(name)} != {other.get(name)}")
        return int(bool(names))

    def obj_to_dict(self, obj: Any) -> dict[str, Any]:
        """Return a PTL object as a status."""
        return {**obj.attributes, "id": obj.name}

    def objlist_to_dictlist(self, objlist: Iterable[Any] | None = None) -> list[dict[str, Any]]:
        """Return PTL objects as statuses."""
        return [self.obj_to_dict(obj) for obj in objlist or ()]

    def dictlist_to_vnodedef(self, dl: Iterable[Status] | None = None) -> str:
        """Return the vnode definition file that recreates these vnodes."""
        lines = [
            f"{vnode['id']}: {name}={value}\n"
            for vnode in dl or ()
            for name, value in vnode.items()
            if name.startswith(_VNODE_ATTRIBUTES)
        ]
        return "".join(["$configversion 2\n", *lines])

    def batch_status_as_dict_to_str(self, d: Status | None = None, fmt: str | None = None) -> str:
        """Write a status as ``pbsnodes`` would. In ``fmt``, %n is its name and %a the rest."""
        status = dict(d or {})
        name = str(status.pop("id", ""))
        head, _, tail = (fmt or "%n\n    %a\n").partition("%a")
        _, newline, indent = head.rpartition("\n")
        between = f"{newline}{indent}" if newline else " "
        body = between.join(f"{key} = {value}" for key, value in sorted(status.items()))
        return head.replace("%n", name) + body + tail

    def display_dictlist(
        self,
        dict_list: Iterable[Status] = (),
        writer: IO[str] | None = None,
        fmt: str | None = None,
    ) -> None:
        """Print statuses."""
        text = "\n".join(self.batch_status_as_dict_to_str(status, fmt) for status in dict_list)
        (writer or sys.stdout).write(text)

    display_batch_status_as_dictlist = display_dictlist

    def display_batch_status_as_dict(
        self, d: Status | None = None, writer: IO[str] | None = None, fmt: str | None = None
    ) -> None:
        """Print one status."""
        self.display_dictlist([d or {}], writer, fmt)

    def display_dict(self, d: Status, writer: IO[str] | None = None) -> None:
        """Print a dictionary, one ``key: value`` to a line."""
        (writer or sys.stdout).writelines(f"{key}: {value}\n" for key, value in d.items())

    def show(
        self, obj_list: Iterable[Status] = (), name: str | None = None, fmt: str | None = None
    ) -> None:
        """Print statuses, or only the one called ``name``."""
        self.display_dictlist([s for s in obj_list if name in (None, s.get("id"))], fmt=fmt)

    def batch_status_as_dictlist_to_file(
        self, dictlist: Iterable[Status] = (), writer: IO[str] | None = None
    ) -> None:
        """Write statuses to an open file."""
        self.display_dictlist(dictlist, writer)

    def dictlist_to_file(
        self, dict_list: Iterable[Status], filename: str | Path, mode: str = "w"
    ) -> None:
        """Write statuses to the file with this name."""
        with open(filename, mode, encoding="utf-8", errors="surrogateescape") as file:
            self.display_dictlist(dict_list, file)
