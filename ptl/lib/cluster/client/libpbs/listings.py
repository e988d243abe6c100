"""For each kind of object: the call that fetches it, and how its command would print it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ptl.lib.core.constants import HOOK, JOB, NODE, PBS_HOOK, QUEUE, RESV, RSC, SCHED, SERVER

#: Commands mangle control characters and wide ones, each in its own way.
_PRINTED_AS_IS = bytes([0, *range(0x20, 0x7F)])
_NAME = r"[A-Za-z0-9][\w.\[\]-]*"


@dataclass(frozen=True)
class Listing:
    """How one kind of object is fetched and shown."""

    function: str
    heading: bytes
    indent: bytes = b"    "
    #: The ids that the command passes on as they are, or after ``get_server`` if ``numbered``.
    ids: str = _NAME
    numbered: bool = False
    extend: bytes | None = None
    #: Attributes that the command converts, with the name of the bridge's conversion.
    shown: Mapping[bytes, str] = field(default_factory=dict)
    #: Matches the lines that the command leaves out.
    hidden: bytes | None = None
    #: Matches text that the command's line wrapping may alter.
    altered: bytes | None = None
    #: Whether the command accepts an empty list; the others complain.
    may_be_empty: bool = False
    #: Whether the server can send only the attributes that are asked for.
    selective: bool = True

    def render(self, objects: Sequence[bytes]) -> bytes | None:
        """Return the command's output, with no lines wrapped; None unless that is certain."""
        whole = b"\0".join([*objects, b""])
        if whole.translate(None, _PRINTED_AS_IS) or (
            self.altered and re.search(self.altered, whole)
        ):
            return None
        if self.hidden:
            objects = [re.sub(rb"\0(?:%b)(?=\0|$)" % self.hidden, b"", item) for item in objects]
        text = b"".join(self.heading + item + b"\n\n" for item in objects)
        return text.replace(b"\0", b"\n" + self.indent)


def _dates(names: bytes, how: str = "date") -> dict[bytes, str]:
    return dict.fromkeys(names.split(), how)


# qstat drops empty items from a list, and qmgr the blank after a comma where it breaks a line.
_QSTAT = rb",(?:[,\0]|(?<= = ,))"
_QMGR = rb"\0(?=[^\0]{70})[^\0]*, "

LISTINGS = {
    JOB: Listing(
        "pbs_statjob",
        b"Job Id: ",
        ids=r"\d[\w.\[\]-]*",
        numbered=True,
        shown={
            **_dates(b"ctime etime stime obittime mtime qtime reserve_start reserve_end"),
            **_dates(b"credential_validity Execution_Time"),
            b"estimated.start_time": "estimate",
            b"Submit_arguments": "arguments",
            b"executable": "executable",
        },
        altered=_QSTAT,
        may_be_empty=True,
    ),
    SERVER: Listing("pbs_statserver", b"Server: ", altered=_QSTAT),
    QUEUE: Listing("pbs_statque", b"Queue: ", altered=_QSTAT, may_be_empty=True),
    NODE: Listing(
        "pbs_statvnode", b"", b"     ", shown=_dates(b"last_used_time last_state_change_time")
    ),
    RESV: Listing(
        "pbs_statresv",
        b"Resv ID: ",
        b"",
        numbered=True,
        shown={
            **_dates(b"reserve_start reserve_end ctime mtime reserve_retry", "padded_date"),
            b"reserve_state": "reservation_state",
        },
        hidden=rb"(?:reserve_execvnodes|reserve_standing|reserve_timezone) = [^\0]*",
        may_be_empty=True,
    ),
    SCHED: Listing("pbs_statsched", b"Sched ", altered=_QMGR),
    HOOK: Listing(
        "pbs_stathook", b"Hook ", extend=b"hook", altered=_QMGR, may_be_empty=True, selective=False
    ),
    PBS_HOOK: Listing("pbs_stathook", b"Hook ", extend=b"pbshook", altered=_QMGR, selective=False),
    RSC: Listing(
        "pbs_statrsc",
        b"Resource ",
        extend=b"p",
        shown={b"type": "resource_type", b"flag": "resource_flags"},
        hidden=b"type = |flag = ",
        may_be_empty=True,
        selective=False,
    ),
}
