"""What the topics about commands share: values to try, and ways to keep an observation short."""

import re
import zlib

from hypothesis import strategies as st

from ptl.lib.core.constants import JOB
from ptl.lib.core.errors import PbsStatusError

USER, OTHER, OPERATOR, MANAGER = "pbsuser1", "pbsuser2", "pbsoper", "pbsmgr"

#: Values of each type, right and wrong. The first is an ordinary one.
VALUES = {
    "boolean": ["True", "false", "T", "n", "1", "0", "TRUE", "tRue", "yes", "2", ""],
    "long": ["3", "0", "-1", "+2", "007", "1.5", "1k", "x", "-", "", "2147483648", "9" * 20],
    "float": ["1.5", "0", "-2.25", "1e3", ".5", "3.", "0.1", "1234.5678", "1_0", "nan", "x", ""],
    "size": ["2gb", "0", "5", "1K", "3MB", "2kw", "1w", "1pb", "1.5gb", "-1kb", "kb", "1eb", ""],
    "duration": ["01:30:00", "0", "90", "1:2", "99:99:99", "1.5", "1:", ":1", "1:2:3:4", "-1", ""],
    "string": ["abc", "A.b-c_1", "a b", '"a b"', "a,b", "'a,b'", "a=b", "a:b", "a&b", '"a', ""],
    "string_array": ["a", "a,b", '"b,a"', "'a, b'", '"a,a"', '"a,,b"', '"a,"', ""],
}
VALUES["size"] += ["9" * 20, "+1kb", "1bb"]
VALUES["duration"] += ["9" * 20, "1:00:00.499", "1h"]
VALUES["string"] += ["'say \"x\"'", "a#b", "a;b", "a\\b", "é", "a+b", "(a)", "12", "@a"]

#: Custom resources of each type: ``j`` for a whole job, and ``h`` for a chunk.
_TYPES = [kind for kind in VALUES if kind != "duration"]
RESOURCES = [f"create resource j{kind} type={kind}" for kind in _TYPES]
RESOURCES += [
    f"create resource h{kind} type={kind},flag={'nh' if kind in ('long', 'float', 'size') else 'h'}"
    for kind in _TYPES
]
RESOURCES += [
    "create resource locked type=long,flag=r",
    "create resource hlocked type=long,flag=hr",
    "create resource licence type=long,flag=q",
]


def words(text):
    return text.split()


def lines(text):
    """Return command lines that are written between bars, or each on a line of its own."""
    return re.split(r"\n    |\|", text.strip())


def prepare(side, *directives):
    """Stop scheduling, appoint an operator and a manager, and carry out directives."""
    roles = f"scheduling=false,operators={OPERATOR}@*,managers={MANAGER}@*"
    texts = "".join(f"{line}\n" for line in (f"set server {roles}", *directives))
    done = side.run("root", ["qmgr", "-a"], texts)
    assert done["rc"] == 0, done


def brief(done):
    """Return a result without its empty parts, and with a checksum for the text of a usage."""
    err = re.sub(
        r"(?si)usage:.*--version\n+",
        lambda usage: f"usage {zlib.crc32(usage[0].encode()):x}",
        done["err"],
    )
    return {key: value for key, value in (done | {"err": err}).items() if value}


def changes(before, after):
    """Return the lines that went and came, and say so if the rest changed places."""
    gone = [f"-{line}" for line in before if line not in after]
    new = [f"+{line}" for line in after if line not in before]
    kept = [line for line in before if line in after] == [line for line in after if line in before]
    return gone + new + ([] if kept else ["reordered"])


def status(side, kind, name=None):
    """Return a line for each attribute of each object, as root sees them."""
    found = side.server.status(kind, id=name, runas="root", logerr=False)
    texts = (f"{each['id']}:{key} = {value}" for each in found for key, value in each.items())
    return side.mask("\0".join(texts)).split("\0")


def job_lines(side, job_id):
    """Return a job's attributes without its number, or nothing if it has gone."""
    try:
        texts = status(side, JOB, job_id)
    except PbsStatusError:
        return []
    numbers = r"-?\d+(?=(\[[^]]*\])?\.headnode)|(?<=\.[oe])\d+\b"
    return [re.sub(numbers, "N", line.partition(":")[2]) for line in texts]


def batches(probes, size):
    """Deal probes out, so that each batch has some of every sort."""
    count = -(-len(probes) // size)
    return [probes[start::count] for start in range(count)]


def combined(options, most):
    """Return a strategy for command lines that are made of several of the options."""
    chosen = st.lists(st.sampled_from(options), min_size=2, max_size=most)
    return chosen.map(lambda several: [word for option in several for word in option])
