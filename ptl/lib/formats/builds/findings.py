"""The reports in what a sanitizer or valgrind has written."""

import re
from typing import NamedTuple

_BEGIN, _END = "REPORT-BEGIN", "REPORT-END"
#: The value of valgrind's ``--error-markers``.
VALGRIND_MARKERS = f"{_BEGIN},{_END}"

_PID = re.compile(r"^==[\d:. ]+== ?")
#: Each kind of report: its first line, which may name the tool; its last; and else the tool.
_KINDS = [
    (re.compile(first), re.compile(last), tool)
    for first, last, tool in (
        (r"(?:ERROR|FATAL): (\w+Sanitizer)", r"SUMMARY: |ABORTING", ""),
        (r"WARNING: (ThreadSanitizer|MemorySanitizer): [a-z]", "SUMMARY: ", ""),
        (r"(\w+Sanitizer)(?::? CHECK failed| has encountered a fatal error)", "$", ""),
        (r"\S.*?: runtime error: ", "SUMMARY: ", "UndefinedBehaviorSanitizer"),
        (_BEGIN, _END, "valgrind"),
        (r"Process terminating .*\(SIG(?:SEGV|ABRT|BUS|FPE|ILL)\)", "$", "valgrind"),
        (
            r"(?:valgrind|vex|[A-Z]\w+): .*(?:'impossible' happened|Assertion .* failed)",
            "$",
            "valgrind",
        ),
    )
]


class Finding(NamedTuple):
    """One report."""

    tool: str
    lines: list[str]
    #: Whether its last line has been written.
    whole: bool


def find_reports(text: str) -> list[Finding]:
    """Return the reports in a log, and none of its notes and warnings."""
    found: list[Finding] = []
    ending: re.Pattern[str] | None = None
    for line in (_PID.sub("", line).rstrip() for line in text.split("\n")[:-1] or [text]):
        if ending is None:
            for first, last, tool in _KINDS:
                if begun := first.match(line):
                    found.append(Finding(tool or begun[1], [line] * (line != _BEGIN), False))
                    ending = last
                    break
        else:
            found[-1].lines.extend([line] * (line != _END))
            if ending.match(line):
                found[-1], ending = found[-1]._replace(whole=True), None
    return found
