"""Taking the counts that a ``--coverage`` build has written on a private cluster's hosts."""

import json
import sys

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.findings import FOLDER, every_host
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.threads import at_once
from ptl.lib.hosts.base import ROOT, Host

#: In each host: the build's ``.gcda`` files, one to a line.
COUNTERS = f"{FOLDER}/counters"
# A program holds the same lock while it adds to a file.
_TAKE = f"""
import base64, fcntl, json, os
taken = {{}}
for path in filter(os.path.getsize, open({COUNTERS!r}, "rb").read().splitlines()):
    with open(path, "r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        taken[os.fsdecode(path)] = base64.b64encode(file.read()).decode()
        file.truncate(0)
print(json.dumps(taken))
"""


def _take(host: Host) -> dict[str, str]:
    done = host.run([sys.executable, "-IS", "-"], user=ROOT, stdin=_TAKE.encode())
    if done.rc:
        raise ClusterError(f"{host.name}: cannot read the counters: {''.join(done.err[-1:])}")
    return json.loads(done.stdout)


def take(context: Context) -> list[dict[str, str]]:
    """Empty the counters. Return each host's files, in Base64, by their paths."""
    return list(at_once(_take, every_host(context)))
