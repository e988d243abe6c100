"""Interactive jobs: ``qsub -I`` on a terminal, typed into from a thread."""

import contextlib
import logging
import re
import threading
from collections.abc import Sequence

import pexpect

from ptl.lib.cluster.current import current
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.objects.job import Job

_ACCEPTED = r"qsub: waiting for job (\S+) to start"
_READY = r"qsub: job \S+ ready"
_SLEEP = re.compile(r"sleep\s+(\d+)")
# How long qsub has to get an answer from the server, whose hooks may take their time.
_SUBMIT_SECONDS = 180


class InteractiveJob(threading.Thread):
    """Runs ``cmd``, a ``qsub -I``, and types the job's ``interactive_script``, then ``exit``.

    ``cmd`` is run where the tests run, so it holds whatever reaches ``host``.
    """

    logger = logging.getLogger(__name__)
    #: Seconds to wait for each command's output, on top of any ``sleep`` in the script.
    pexpect_timeout = 15

    def __init__(self, job: Job, cmd: Sequence[str], host: str | None = None) -> None:
        super().__init__(daemon=True)
        self.job = job
        self.cmd = list(cmd)
        self.hostname = host
        self.jobid: str | None = None
        self._run = current().context.run
        self._answered = threading.Event()
        self._closing = threading.Event()
        self._terminal = pexpect.spawn(
            self.cmd[0], self.cmd[1:], encoding="utf-8", codec_errors="surrogateescape"
        )
        self._terminal.delaybeforesend = None
        self._refusal: list[str] = []
        job.interactive_handle = self._terminal

    def run(self) -> None:
        """Hold the session until the job ends or the test does."""
        try:
            if self._wait_for(_ACCEPTED, _SUBMIT_SECONDS):
                self.jobid = self._terminal.match[1]  # type: ignore[index]
                self._answered.set()
                self._wait_for(_READY)
                self._type_script()
                self._wait_for(pexpect.EOF)
        except pexpect.EOF:
            pass
        finally:
            self._refusal = str(self._terminal.before or "").splitlines()
            # Closing hangs up the terminal, which ends a qsub that we may not signal.
            with contextlib.suppress(OSError, pexpect.ExceptionPexpect):
                self._terminal.close()
            self._answered.set()

    def _type_script(self) -> None:
        patience = self.pexpect_timeout
        for command, pattern, *_ in self.job.interactive_script:
            patience += sum(map(int, _SLEEP.findall(command)))
            self._terminal.sendline(command)
            if not self._wait_for(pattern, patience):
                self._run.doubt(
                    f"interactive job {self.jobid}: {command!r} never printed {pattern!r}"
                )
                return
        self._terminal.sendline("exit")

    def _wait_for(self, pattern: str | type[pexpect.EOF], seconds: float = float("inf")) -> bool:
        """Read until ``pattern`` shows, in short spells so that the session can be closed."""
        spell = 0.1
        while not self._closing.is_set():
            if self._terminal.expect([pattern, pexpect.TIMEOUT], timeout=spell) == 0:
                return True
            if (seconds := seconds - spell) <= 0:
                return False
        raise pexpect.EOF("the test is over")

    def submit(self) -> str:
        """Start the session, which goes on until the test ends; return the job's id."""
        self.start()
        self._run.endings.callback(self.join)
        self._run.endings.callback(self._closing.set)
        self._answered.wait()
        if self.jobid is None:
            raise PbsSubmitError(rc=self._terminal.exitstatus, msg=self._refusal)
        return self.jobid
