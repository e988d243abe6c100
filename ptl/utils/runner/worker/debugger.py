"""``--pdb``: the debugger at a failure, on the runner's terminal."""

import contextlib
import pdb
import sys

from ptl.utils.runner.tracebacks import describe, is_own


def post_mortem(error: BaseException, terminal: int) -> None:
    """Open pdb in the suite's last frame. ``terminal`` is a file descriptor to write to."""
    with (
        open(terminal, "w", buffering=1, errors="backslashreplace", closefd=False) as out,
        contextlib.redirect_stdout(out),
    ):
        print(f"\n{describe(error)}The cluster is as the test left it; 'continue' tears it down.")
        debugger = pdb.Pdb(stdin=sys.stdin, stdout=out, nosigint=True)
        debugger.reset()
        last = error.__traceback__
        step = last
        while step:
            last = last if is_own(step.tb_frame.f_code.co_filename) else step
            step = step.tb_next
        if last:
            below, last.tb_next = last.tb_next, None
            try:
                debugger.interaction(None, error.__traceback__)
            finally:
                last.tb_next = below
