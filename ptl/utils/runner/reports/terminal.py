"""The process's one terminal, which is lent to one worker's debugger at a time."""

import contextlib
import os
import sys
import termios
import threading
from collections.abc import Callable, Iterator

#: Set when a debugger is told to end the run. Whoever does so clears it.
QUIT = threading.Event()
_turn = threading.Lock()
#: While the terminal is lent: what passes Ctrl-C on to whoever has it.
_borrower: list[Callable[[], None]] = []


def is_lent() -> bool:
    """Return whether a debugger has the terminal."""
    return bool(_borrower)


def pass_interrupt() -> bool:
    """Give Ctrl-C to the debugger that has the terminal; return whether there is one."""
    waiting = _borrower[:]
    for interrupt in waiting:
        interrupt()
    return bool(waiting)


def _in_background(keyboard: int) -> bool:
    with contextlib.suppress(OSError):  # It may be no terminal, or not this session's.
        return os.tcgetpgrp(keyboard) != os.getpgrp()
    return False


@contextlib.contextmanager
def lent(interrupt: Callable[[], None]) -> Iterator[list[int]]:
    """Wait for the terminal. Yield its input and output, or nothing if nobody can type there."""
    try:
        keyboard, screen = sys.stdin.fileno(), sys.stdout.fileno()
    except (AttributeError, OSError, ValueError):
        keyboard = screen = -1
    if keyboard < 0 or _in_background(keyboard):
        yield []
        return
    with _turn, contextlib.ExitStack() as afterwards:
        _borrower.append(interrupt)
        afterwards.callback(_borrower.clear)
        if os.isatty(screen) and os.environ.get("TERM") != "dumb":
            os.write(screen, b"\r\x1b[K")  # the progress line
        if os.isatty(keyboard):  # A debugger that is killed can't put back the modes.
            afterwards.enter_context(contextlib.suppress(termios.error))
            modes = termios.tcgetattr(keyboard)
            afterwards.callback(termios.tcsetattr, keyboard, termios.TCSANOW, modes)
        yield [keyboard, screen]
