"""Transcripts: shell commands, with what real PBS printed for each.

A step is ``USER$ COMMAND``, continued on lines that begin with ``>``. Its standard output follows
on lines that begin with ``|``, its standard error on ``!`` lines, and a status other than 0 on a
``?`` line.

To record one, run ``python transcript.py FILE`` as root on the server of a new cluster that has
the test users and three MoMs with two CPUs each: NAME, NAME-m1 and NAME-m2. NAME must be as long as
``headnode``, which takes its place, because PBS wraps and pads by length.
"""

import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

SERVER = "headnode"
PRELUDE = Path(__file__).with_name("prelude.sh").read_text()


@dataclass
class Step:
    user: str
    command: str
    printed: list[str] = field(default_factory=list)

    def argv(self, server=SERVER):
        return ["bash", "-c", f"cd\n{PRELUDE}\n{self.command}".replace(SERVER, server)]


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


def record(path):
    server = socket.gethostname()
    lines = []
    for step in read(path):
        argv = ["runuser", "-u", step.user, "--", *step.argv(server)]
        # Files, not pipes: qsub leaves a process behind that would hold a pipe open.
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
            status = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            output = printed(status, Path(out.name).read_bytes(), Path(err.name).read_bytes())
        lines += [f"{step.user}$ " + step.command.replace("\n", "\n> "), *output]
        print(*lines[-1 - len(output) :], sep="\n", flush=True)
    text = "".join(f"{line}\n" for line in lines).replace(server, SERVER)
    # A few messages cut the server's name short by mistake.
    return text.replace(server[:7], SERVER)


if __name__ == "__main__":
    transcript = Path(sys.argv[1])
    transcript.write_text(record(transcript))
