"""Transcripts: shell commands, with what real PBS printed for each.

A step is ``USER$ COMMAND``, continued on lines that begin with ``>``. Its standard output follows
on lines that begin with ``|``, its standard error on ``!`` lines, and a status other than 0 on a
``?`` line.

To record some, run ``python transcript.py FILE...`` as root on a machine with PBS and two CPUs.
Each gets a new private cluster with three MoMs.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from ptl.utils.clusters import providers
from ptl.utils.clusters.base import Topology

HOSTS = ("headnode", "headnode-m1", "headnode-m2")
PATH = "/opt/pbs/bin:/opt/pbs/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
PRELUDE = Path(__file__).with_name("prelude.sh").read_text()


@dataclass
class Step:
    user: str
    command: str
    printed: list[str] = field(default_factory=list)

    def argv(self):
        return ["bash", "-c", f"cd\n{PRELUDE}\n{self.command}"]


def read(path):
    steps = []
    for line in path.read_text().split("\n")[:-1]:
        if line.startswith(">"):
            steps[-1].command += "\n" + line[2:]
        elif line.startswith(("|", "!", "?")):
            steps[-1].printed.append(line)
        else:
            steps.append(Step(*line.split("$ ", 1)))
    return steps


def printed(status, stdout, stderr):
    lines = [f"|{line}" for line in stdout.decode().splitlines()]
    lines += [f"!{line}" for line in stderr.decode().splitlines()]
    return lines + ([f"?{status}"] if status else [])


def perform(path):
    """Run a transcript's commands on this host, and print them with what they print."""
    ready = f"until [ $(pbsnodes -a | grep -c 'state = free') = {len(HOSTS)} ]; do sleep 0.2; done"
    subprocess.run(["sh", "-c", ready], env={"PATH": PATH}, check=True, timeout=60)
    for step in read(path):
        argv = [
            "sudo",
            "env",
            "-uMAIL",
            "-uSHELL",
            f"PATH={PATH}",
            "runuser",
            "-u",
            step.user,
            "--",
            *step.argv(),
        ]
        # Files, not pipes: qsub leaves a process behind that would hold a pipe open.
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
            status = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            output = printed(status, Path(out.name).read_bytes(), Path(err.name).read_bytes())
        print(f"{step.user}$ " + step.command.replace("\n", "\n> "), *output, sep="\n")


def record(path):
    topology = Topology(HOSTS[:1], HOSTS, HOSTS[:1], HOSTS[:1])
    here = Path(__file__).resolve()
    cluster = providers.provider("private")(topology, visible=[str(here.parent)])
    cluster.start()
    try:
        argv = [sys.executable, str(here), "--here", str(path)]
        path.write_bytes(subprocess.check_output(cluster.worker_command(argv)))
    finally:
        cluster.stop()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if name != "--here":
            (perform if "--here" in sys.argv else record)(Path(name).resolve())
