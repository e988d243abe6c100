"""How long a job takes to start and to end, as far as a test can tell."""

from ptl.lib.pbs_testlib import JOB, PtlExpectError

SHOWN = ("job_state", "substate", "session_id", "jobdir", "resources_used.ncpus", "Exit_status")
LEAST_COMPARED = 1


def matrix():
    commands = [None, "qsig -s KILL", "qdel", "qrerun"]
    return [["true", None], ["sleep 1", None], ["date; sleep 9", None]] + [
        ["sleep 100", command] for command in commands
    ]


def observe(side, case):
    script, command = case
    side.run("root", ["qmgr", "-c", "set server job_history_enable=1"])
    job = side.raw("pbsuser", ["qsub"], script).out[0]

    def shown():
        [status] = side.server.status(JOB, id=job, extend="x")
        return {key: status[key] if "state" in key else key in status for key in SHOWN}

    def holds(wanted):
        try:
            return side.server.expect(JOB, wanted, id=job, extend="x")
        except PtlExpectError:
            return False

    seen = {"at once": shown(), "runs": holds({"job_state": "R"}), "then": shown()}
    seen["accounted"] = ["session=" in record for record in side.accounting()]
    if command:
        seen[command] = side.run("root", [*command.split(), job])
        seen["just after"] = shown()
        side.settle()
        seen["in the end"] = shown()
    return seen
