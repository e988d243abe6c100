"""In a worker: pdb at a ``breakpoint()`` and, for ``--pdb``, at a failure."""

import bdb
import contextlib
import inspect
import os
import pdb
import subprocess
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

from ptl.utils.clusters.lab.session import on_new_terminal
from ptl.utils.runner.tracebacks import describe, is_own
from ptl.utils.runner.worker.limits import Interrupted
from ptl.utils.runner.worker.prompt import NoTerminal

#: Suspends the test, and gives the prompt the terminal.
Prompting = Callable[[], contextlib.AbstractContextManager[object]]
#: The modules that stepping passes through.
_HARNESS = ["ptl.utils.runner.*", "unittest.*", "nose.*", "contextlib"]


class _Pdb(pdb.Pdb):
    """Has the terminal only while it prompts."""

    def __init__(self, prompting: Prompting, on_quit: Callable[[], None]) -> None:
        super().__init__(stdin=sys.__stdin__, stdout=sys.__stdout__, skip=_HARNESS, nosigint=True)
        self.use_rawinput = True  # for line editing
        self._prompting, self._on_quit = prompting, on_quit
        #: What there is to say at the next prompt; None at one.
        self._unsaid: list[str] | None = []
        self._input_ended = False

    def message(self, msg: str, end: str = "\n") -> None:
        if self._unsaid is None:
            print(msg, end=end, file=self.stdout, flush=True)
        else:
            self._unsaid.append(f"{msg}{end}")

    def interaction(self, frame: Any, traceback: Any) -> None:
        with self._prompting():
            unsaid, self._unsaid = self._unsaid or [], None
            try:
                self.message("".join(unsaid), end="")
                super().interaction(frame, traceback)
            finally:
                self._unsaid = []
        if self._input_ended:
            raise NoTerminal("the test stopped at a breakpoint, and the run's input has ended")

    def do_EOF(self, arg: str) -> Any:
        """Ctrl-D is quit."""
        self.message("")
        self._input_ended = not os.isatty(0)
        return self._input_ended or self.do_quit(arg)

    def do_quit(self, arg: str) -> Any:
        """q(uit) | exit

        Tear the test down, and end the run.
        """
        self._on_quit()
        return super().do_quit(arg)

    do_q = do_exit = do_quit

    def do_sh(self, arg: str) -> None:
        """sh [command]

        Run a command, or open a shell, on the host that the test runs on.
        """
        argv = ["bash", "-c", arg] if arg else ["bash"]
        with contextlib.suppress(KeyboardInterrupt):
            if status := subprocess.call(on_new_terminal(argv) if os.isatty(0) else argv):
                self.message(f"exit status {status}")


def _in_the_suite(traceback: TracebackType) -> TracebackType:
    """Return a traceback up to the suite's last frame, or all of it if the suite has none."""
    steps = [traceback]
    while following := steps[-1].tb_next:
        steps.append(following)
    own = [is_own(step.tb_frame.f_code.co_filename) for step in steps]
    while not all(own) and own.pop():
        steps.pop()
    copy = None
    for step in reversed(steps):
        copy = TracebackType(copy, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return copy or traceback


def _at_the_test(case: Any) -> TracebackType:
    """Return a frame that stands for a test which has ended. It has ``self`` and its globals."""
    method = inspect.unwrap(getattr(case, case.id().rpartition(".")[2], None) or object)
    code = compile("sys._getframe()", "<the test>", "eval")
    if written := getattr(method, "__code__", None):
        place = {name: getattr(written, name) for name in ("co_filename", "co_firstlineno")}
        code = code.replace(co_name=written.co_name, **place)
    names = {**getattr(method, "__globals__", {}), "sys": sys}
    frame = eval(code, names, {"self": case})
    return TracebackType(None, frame, frame.f_lasti, code.co_firstlineno)


class Debugger:
    """Takes over ``pdb.set_trace``, which ``breakpoint()`` calls."""

    def __init__(self, prompting: Prompting, on_quit: Callable[[], None]) -> None:
        self._prompting, self._on_quit = prompting, on_quit
        #: Whether the test has come to a breakpoint.
        self.stopped = False
        pdb.set_trace = self._set_trace

    def _set_trace(self, *, header: str | None = None, commands: Any = None) -> None:
        self.stopped = True
        debugger = _Pdb(self._prompting, self._on_quit)
        debugger.rcLines += commands or []
        if header is not None:
            debugger.message(header)
        debugger.set_trace(sys._getframe(1))  # noqa: SLF001 (as pdb's own does)

    def end_test(self) -> None:
        """Stop stepping, which would otherwise go on into PTL and the next test."""
        if self.stopped:
            sys.settrace(None)

    def post_mortem(self, failure: BaseException | str, case: Any, afterwards: str) -> None:
        """Open at an exception; or at ``case``, for a failure that raised none."""
        self.end_test()
        if isinstance(failure, str):
            text, traceback = failure, _at_the_test(case)
        else:
            text, traceback = describe(failure), _in_the_suite(failure.__traceback__)  # type: ignore[arg-type]
        debugger = _Pdb(self._prompting, self._on_quit)
        debugger.message(
            f"\n{text.rstrip()}\n{afterwards} 'sh' opens a shell; 'quit' ends the run."
        )
        debugger.reset()
        with contextlib.suppress(NoTerminal, Interrupted, bdb.BdbQuit):
            debugger.interaction(None, traceback)
