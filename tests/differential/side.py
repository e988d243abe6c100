"""``Side``: the cluster that a topic drives. As a program, it observes the cases sent to it."""

import functools
import glob
import importlib
import json
import os
import re
import sys
import traceback

from differential.comparing import SKIPPED
from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.current import use
from ptl.lib.cluster.options import Options
from ptl.lib.core.errors import NotModelled
from ptl.sandbox.layout import ROOT_VARIABLE
from ptl.utils.clusters import providers
from ptl.utils.suite.handles import Handles

#: What differs from one run to the next on PBS itself.
_MASKS = {
    r"\w{3} \w{3} [ \d]\d (at \d\d:\d\d|\d\d:\d\d:\d\d 20\d\d)": "DATE",
    r"\b(1[7-9]|2\d)\d{8}(\d{6})?\b": "EPOCH",
    r"(session=|session_id = |pid = )\d+": r"\1PID",
    r"(resources_used\.(v?mem|walltime|cput|cpupercent) ?= ?)[\d:]+(kb)?": r"\1USED",
    r"""(PBS_O_PATH(=|":\s*"))[^,"'\n]*""": r"\1PATH",
}


class Side:
    """Real PBS or a sandbox. A topic can't tell which, so it treats both alike."""

    def __init__(self, kind, params):
        self._cluster = use(Cluster(Options(params=params, claimed=True)))
        self._context = self._cluster.context
        self._collect = providers.provider(kind).enter_worker(self._context)
        with self._context.clock.running():
            self._cluster.open()
            self._handles = Handles(self._cluster)
        self.server = self._handles.servers.values()[0]
        self.scheduler = self.server.schedulers["default"]
        self.moms = list(self._handles.moms.values())
        self._first_job = 0

    @functools.cache  # noqa: B019 (there is one Side in a process)
    def _program(self, name):
        found = glob.glob(f"{self.server.pbs_conf['PBS_EXEC']}/*bin/{glob.escape(name)}")
        return found[0] if found else name

    def host(self, name=None):
        """Return a ``Host``, to read and write its files; by default, the server's."""
        return self._context.hosts.get(name)

    def raw(self, user, argv, stdin="", host=None, env=None):
        """Run a command in the user's home, and return its ``Result``."""
        at, argv = self.host(host), [self._program(argv[0]), *argv[1:]]
        env = {"LANG": "C.UTF-8", "MAIL": f"/var/mail/{user}", "SHELL": "/bin/bash"} | (env or {})
        return at.run(argv, user=user, stdin=stdin.encode(), cwd=at.home(user), env=env, timeout=60)

    def run(self, user, argv, stdin="", host=None, env=None):
        """Run a command, and return its status and its masked streams."""
        done = self.raw(user, argv, stdin, host, env)
        out, err = (self.mask(each.decode(errors="replace")) for each in (done.stdout, done.stderr))
        return {"rc": done.rc, "out": out, "err": err}

    def job(self, number):
        """Return the sequence number of this case's job 0, 1, 2..., which ``mask`` shows so."""
        return str(self._first_job + number)

    def mask(self, text):
        """Return text without dates, pids, usage, paths, or earlier cases' share of job ids."""
        if root := os.environ.get(ROOT_VARIABLE):
            text = re.sub(rf"{re.escape(root)}/hosts/[\w-]+/pbs\b(?!\.)", "/var/spool/pbs", text)
            text = text.replace(f"{root}/exec", "PBS_EXEC").replace(f"{root}/home/root", "/root")
            text = text.replace(root, "")
        else:
            text = text.replace(self.server.pbs_conf["PBS_EXEC"], "PBS_EXEC")
        for pattern, mask in _MASKS.items():
            text = re.sub(pattern, mask, text)
        ids = rf"(?<![\w.])\d+(?=(?:\[[^]]*\])?\.{self.server.shortname})|(?<=\.[oe])\d+\b"
        return re.sub(ids, lambda found: str(int(found[0]) - self._first_job), text)

    def settle(self):
        """Wait until the cluster has acted on everything so far, and jobs' starts are reported."""
        self._cluster.settling.wait(starts=True)
        if lasting := self._context.run.lasting:  # One job's end and the next's start may be long.
            lasting.clear()
            self._cluster.settling.wait(starts=True)

    def log(self, folder, host=None):
        """Return this case's masked lines, without stamps, of a log such as ``server_logs``."""
        daemon = next((mom for mom in self.moms if mom.shortname == host), self.server)
        view = self._context.log(self.host(host), f"{daemon.pbs_conf['PBS_HOME']}/{folder}")
        return [self.mask(re.sub(r"^\d\d/[^;]*;", "", line.text)) for line in view.fresh()]

    def accounting(self):
        return self.log("server_priv/accounting")

    def probe(self, look, *args):
        """Return ``look(*args)``, or ``SKIPPED`` if that met something that is not modelled."""
        try:
            answer = look(*args)
        except NotModelled:
            answer = SKIPPED
        self._collect()
        met = self._context.run.unmodelled
        self._gaps += met
        answer = SKIPPED if met else answer
        met.clear()
        return answer

    def _reset(self):
        self._cluster.new_run()
        self._handles.set_up()
        # Job ids go on from case to case, and only a job shows where they stand.
        last = self.raw("pbsuser", ["qsub", "-f", "-h", "--", "/bin/true"]).out[0]
        self.raw("root", ["qdel", last])
        self._first_job = int(last.partition(".")[0]) + 1
        self.settle()
        self._cluster.watch.mark_logs()

    def observe(self, topic, case):
        """Reset the cluster, and return what a topic sees of a case, with what is not modelled."""
        self._gaps = []
        with self._context.clock.running():
            self._reset()
            seen = self.probe(topic.observe, self, case)
            self._cluster.finish_test()
            self._collect()
        return {"seen": seen, "gaps": self._gaps, "faults": self._context.run.faults}


def main(kind, params, name):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    side, topic = Side(kind, json.loads(params)), importlib.import_module(name)
    for line in sys.stdin:
        try:
            answer = side.observe(topic, json.loads(line))
        except Exception:
            answer = {"seen": None, "gaps": [], "faults": [traceback.format_exc()]}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
