"""``qsub``: each option on the command line and in a script, and several together."""

import shlex

from hypothesis import strategies as st

from differential.comparing import SKIPPED
from differential.topics import command_options, command_probes
from differential.topics.command_probes import (
    MANAGER,
    OPERATOR,
    USER,
    brief,
    changes,
    job_lines,
    lines,
    words,
)

#: An index of 2147483647 or more makes the server loop for ever, and is left out.
_RANGES = words("""
    1-3 0-1 1-1 3-1 1-10:3 1-2:5 1-3:0 1-3: 1 1,2 1-3,5 -1-3 a-b 01-03 1-100 0-100 1-200:2 1-4%2
    1-4%0 1-4% 1-4%x 1-4%-1 %2 1-4:2%9 1000000000-1000000001 1-99999999999999999999
""")
_VARIABLES = ["A=1", "A=1,B=2", "A=", "A", "KEPT", "KEPT,A=1", "A='x,y'", 'A="it\'s"', "A=x\\,y"]
_VARIABLES += ["A=a b", "A=1, B=2", "A='x", "A=1,", ",A=1", "=1", "", "A=b=c", "A=1,A=2", "A=x\\y"]
_VARIABLES += ["PBS_O_HOME=/x", "PBS_O_NEW", "ODD", "A=é", "A=1 ", "A=x\ny", "A=a'b'c", "BASH_FUNC"]
_QUEUES = ["workq", "other", "nosuch", "", "@headnode", "other@headnode", "workq@", "q" * 16, "a b"]
_OWN = [
    *(["-J", text] for text in ["", *_RANGES]),
    *(["-v", text] for text in _VARIABLES),
    *(["-q", text] for text in _QUEUES),
    *map(str.split, ["-h", "-z", "-hz", "-X", "-y", "-Nname", "--help", "-C #X", "-G", "-h -h"]),
    *map(str.split, ["-J 1-2 -r n", "-r n -J 1-2", "-J 1-2 -m aj", "-J 1-3 -W max_run_subjobs=2"]),
    *map(str.split, ["-J 1-3%1 -W max_run_subjobs=2", "-J 1-2 -o out", "-J 1-2 -o /tmp/", "-N"]),
    *map(str.split, ["-N a -N b", "-p x -p 1", "-p x -j x", "-a x -r x", "-v A=1 -v B=2"]),
]
_OPERANDS = lines("""
    -|- -|script|script script|./script|script -h|-h script|nosuch|/tmp|--|-- /bin/true|-h -- a -h
    -- a 'b c' '<&>' "'" '"' ''|script -- a|-N -- a|-N x -- a --|'a b'|empty
""")
_SCRIPTS = [
    *("", "#!/bin/sh\n#PBS -N a\n", "true\n#PBS -N a\n", ": x\n\n# c\n  #PBS -N a\n", "#PBS\n"),
    *("#PBS-N a\n", "#PBSX\n", "#PBS -N a # why\n", "#PBS -N a#b\n", "#PBS -N a\n#PBS -N b\n"),
    *("#PBS -N \\\n a\n", "#PBS -N a\r\n", "true\ntrue\r\n", "#PBS -N 'a\n", "#PBS -A a\\ b\n"),
    *("#PBS -l ncpus=1\n#PBS -l ncpus=2\n", "#PBS -N a", "#PBS a\n", "#PBS -- a\n", "#pbs -N a\n"),
    *("\ufeff#PBS -N a\n", " : x\n#PBS -N a\n", "#PBS -h -z\n", "#PBS -N a b\n", "#PBS # c\n"),
    *("#PBS -v A=1\n#PBS -v B=2\n", '#PBS -A "a\\"\n', "#PBS -m aj\n#PBS -J 1-2\n", "#X -N a\n"),
    *("#PBS -C #X\n#X -N a\n", "#PBS -l select=1:ncpus=2 -l walltime=1:00\t-j oe\n"),
]
_ENVIRONMENT = {"KEPT": "yes", "ODD": "a,b'c\"d\\e f\\,g", "BASH_FUNC": "() { a;\n b\n}"}
_PREPARED = ["create queue other queue_type=e,enabled=t", "set server max_array_size=100"]
_ALL = command_options.OPTIONS + _OWN


def _directive(args):
    return f"#PBS {shlex.join(args)}\n"


def matrix():
    probes = [{"args": args} for args in _ALL]
    probes += [{"script": _directive(args)} for args in _OWN + command_options.OPTIONS[::11]]
    probes += [{"args": shlex.split(text)} for text in _OPERANDS]
    probes += [{"script": text, "args": a} for text in _SCRIPTS for a in ([], ["-C", "#X"])]
    for user in (OPERATOR, MANAGER):
        texts = ("-llocked=1", "-lselect=hlocked=1", "-lnodect=2", "-Wcomment=x", "-Wqueue=workq")
        probes += [{"args": [text], "user": user} for text in texts]
    return command_probes.batches(probes, 100)


_SEVERAL = command_probes.combined(command_options.ORDINARY * 100 + _ALL, 4)
_PROBE = st.fixed_dictionaries(
    {"args": _SEVERAL},
    optional={"script": _SEVERAL.map(_directive), "defaults": _SEVERAL.map(shlex.join)},
)
CASES = st.lists(_PROBE, min_size=1, max_size=10)


class _Submitter:
    def __init__(self, side):
        self.side = side
        self.last = self._mark()
        self.plain = job_lines(side, str(self.last))

    def _mark(self):
        """Submit a plain job, to see where the ids stand."""
        return int(self.side.raw(USER, ["qsub", "-f"], "true\n").out[0].partition(".")[0])

    def _submit(self, probe):
        side, argv = self.side, ["qsub", "-f", *probe.get("args", [])]
        user, script = probe.get("user", USER), probe.get("script", "true\n")
        done = side.run(user, argv, script, env=_ENVIRONMENT)
        seen = brief(done | {"out": done["out"].lstrip("0123456789")})
        if not done["rc"]:
            self.last += 1
            found = job_lines(side, f"{self.last}{'[]' * ('[' in done['out'])}")
            echoes = (f"+Submit_arguments = {' '.join(argv[1:])}", "-Submit_arguments = -f")
            seen["job"] = [line for line in changes(self.plain, found) if line not in echoes]
        return seen

    def _set_defaults(self, text):
        self.side.raw("root", ["qmgr", "-c", f'set server default_qsub_arguments="{text}"'])

    def look(self, probe):
        """Return what ``qsub`` said; and what is special about its job, or the ids it used."""
        if defaults := probe.get("defaults", "").replace('"', ""):
            self._set_defaults(defaults)
        seen = self.side.probe(self._submit, probe)
        if defaults:
            self._set_defaults("")
        if seen == SKIPPED or "job" not in seen:
            before, self.last = self.last, self._mark()
            return seen if seen == SKIPPED else seen | {"ids": self.last - before - 1}
        return seen


def observe(side, case):
    command_probes.prepare(side, *command_probes.RESOURCES, *_PREPARED)
    for name, text in {"script": b"true\n", "a b": b"true\n", "empty": b""}.items():
        side.host().write(f"{side.host().home(USER)}/{name}", text, user=USER)
    submitter = _Submitter(side)
    return [submitter.look(probe) for probe in case]
