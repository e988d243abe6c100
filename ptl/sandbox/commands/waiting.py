"""What PTL asks of the engine while a test waits. These are not PBS's commands."""

import asyncio
import contextlib
import time

import psutil

from ptl.sandbox.commands.call import Call
from ptl.sandbox.model import children
from ptl.sandbox.model.objects import Run

#: How long a process that was sent a signal may take to act on it.
_SIGNAL_SECONDS = 0.5


async def hurry(call: Call) -> int:
    """Send the MoMs' reports that were held at a mark, and print a new mark."""
    call.print(str(call.world.outbox.hurry(int(call.args[0]))))
    return 0


def _taking_signal(run: Run) -> bool:
    if run.session and not run.ended.done() and time.time() < run.last_signal + _SIGNAL_SECONDS:
        with contextlib.suppress(psutil.Error):
            states = {psutil.Process(pid).status() for pid in children.members(run.session)}
            return not states <= {psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED}
        return True
    return False


async def rest(call: Call) -> int:
    """Return when jobs have acted on their signals."""
    while any(job.run and _taking_signal(job.run) for job in call.world.running.values()):
        await asyncio.sleep(0.001)
    return 0
