"""The hash that tells one build of PBS from another."""

from ptl.lib.cluster.findings import FOLDER
from ptl.lib.hosts.base import ROOT, Host

#: In a private cluster's first host: the hash from before PTL replaced any of the build's files.
FIRST_HASH = f"{FOLDER}/hash"
#: Hashes the programs and libraries in a ``PBS_EXEC``, with their names.
_HASH = """
set -eo pipefail; cd "$1"
hash=$(find bin/ sbin/ lib/ libexec/ -type f ! -name '*.a' ! -name '*.pyc' -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
echo "${hash:0:16}"
"""


def hash_command(pbs_exec: str) -> list[str]:
    """Return the command that prints a build's hash, or nothing if it can't read the build."""
    return ["bash", "-c", _HASH, "bash", pbs_exec]


def build_hash(host: Host, pbs_exec: str) -> str:
    """Return the hash of the build on a host, if that can be told."""
    argv = ["cat", FIRST_HASH] if host.existing([FIRST_HASH]) else hash_command(pbs_exec)
    return "".join(host.run(argv, user=ROOT).out)
