"""Sending directives to ``qmgr``, and learning which of them PBS refuses."""

import re
from collections.abc import Mapping, Sequence

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode
from ptl.utils.site.adapting import some
from ptl.utils.site.model import Site

# Its errors do not say which line they are for; but it answers a word that it does not know.
_MARK = "zzz"
_MARKED = re.compile(rf"(?m)^.*\b{_MARK}\n(?:Try 'help'.*\n)?")
_PREAMBLE = re.compile(r"(?m)^qmgr: Error \(\d+\) returned from server$|^qmgr[^:\n]*: |^ *\^$")
_STEP = re.compile(r"(\w+) (server|\w+ \S+) ?([^=]*)")


def send(server: ServerDaemon, steps: Sequence[str]) -> dict[str, str]:
    """Run directives; return those that fail, each with PBS's reason."""
    said = decode(server.connection.qmgr([line for s in steps for line in (s, _MARK)]).stderr)
    *answers, rest = _MARKED.split(said)
    if len(answers) != len(steps):
        raise ClusterError(f"qmgr stopped at `{steps[len(answers)][:200]}`: {rest.strip()}")
    return {
        step: " ".join(_PREAMBLE.sub("", answer.replace(step, "")).split())
        for step, answer in zip(steps, answers, strict=True)
        if answer.strip()
    }


def record(site: Site, refused: Mapping[str, str]) -> None:
    """List what PBS has refused. What it says of many objects is said once."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    unmade = set()
    for step, reason in refused.items():
        match = _STEP.match(step)
        assert match, step
        verb, subject, attribute = match.groups()
        if subject in unmade:
            continue
        if verb == "create":
            unmade.add(subject)
        kind, _, name = subject.partition(" ")
        what = attribute if verb == "set" else "" if verb == "create" else f"({verb} {attribute})"
        alike.setdefault((kind, what, reason), []).append(name)
    for (kind, what, reason), names in alike.items():
        subject = kind if kind == "server" else some(names, kind)
        site.omit(f"{subject} {what}".strip(), f"PBS refuses it: {reason}")
