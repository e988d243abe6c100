"""The exit statuses that PBS gives a job in place of its own."""

RETRY = -3
ABORTED_AT_START = -4
REQUEUED = -11
HOOK_RERUN = -18
HOOK_DELETE = -19
PROLOGUE_RERUN = -16
PROLOGUE_DELETE = -17
MOTHER_FAILED = -20
PROLOGUE_FAILED = -22

#: Those after which the job is queued again.
RERUN = (RETRY, REQUEUED, HOOK_RERUN, PROLOGUE_RERUN, PROLOGUE_FAILED, MOTHER_FAILED)
#: Those of a job that used too much of a resource.
EXCEEDED = {-28: "cput", -29: "walltime"}


def of_signal(number: int) -> int:
    return 256 + number
