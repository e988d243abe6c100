"""The job id counter, which only a new cluster puts back without giving an id out twice."""

import re

from ptl.lib.cluster.interventions import PROBE_JOB_ID
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.users import TEST_USER
from ptl.lib.hosts.base import ROOT

#: The server saves its counter in steps of 1,000, and suites count on being in the first step.
_FEW_IDS = 900
_NEW_ID = re.compile(r"[^;]*;[QU];[A-Z]?(\d+)")


def spent(server: ServerDaemon) -> bool:
    """Return whether the test that has just run may have left the counter near or past 1,000."""
    if not server.log.marked_at:
        return False
    ids = (_NEW_ID.match(line.text) for line in server.accounting.fresh())
    if any(int(id[1]) >= _FEW_IDS for id in ids if id) or not server.process():
        return True
    # A server that ended without saving the counter goes on from the next step.
    restarted = any(";Server pid = " in line.text for line in server.log.fresh())
    if not (restarted and server.working() and server.context.intervene(PROBE_JOB_ID, server)):
        return False
    local = server.connection.local
    made = local.run(["qsub", "-f", "-h", "--", "/bin/true"], str(TEST_USER), cwd="/").out
    if made:
        local.run(["qdel", "-Wforce", *made], ROOT)
    return not made or int(re.split(r"\D", made[0])[0]) >= _FEW_IDS
