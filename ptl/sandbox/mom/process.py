"""A job's top process."""

import contextlib
import html
import os
import re
import shlex
import shutil

from ptl.lib.formats.text import decode
from ptl.sandbox.model import children, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.mom.files import JobFiles

_SLEEPS = re.compile(r"(?:\s*#.*\n)*\s*(?:[\w./-]*/)?(?:pbs_)?sleep +(\d+) *(?:[;\n]|$)")


def _command(files: JobFiles) -> list[str]:
    """Return the job's own command, or the shell that is to read its script's name."""
    attrs = files.job.attrs
    if "executable" in attrs:
        words = re.findall(">([^<]*)</", attrs["executable"] + attrs.get("argument_list", ""))
        return list(map(html.unescape, words))
    shells = values.items(attrs.get("Shell_Path_List", ""))
    return [shells[0].partition("@")[0] if shells else shutil.which("bash") or "/bin/sh"]


def spawn(files: JobFiles) -> int:
    """Start the job's top process, and return its id; or 0 if it can't be executed."""
    job, argv = files.job, _command(files)
    program, env, typed = argv[0], files.environment(), b""
    if "executable" not in job.attrs:
        typed = os.fsencode(shlex.quote(files.script) + "\n")
        # As a login shell it words its errors as on PBS. Its profile would replace PATH.
        argv = ["-bash", "--noprofile"] if program.endswith("/bash") else argv
    with contextlib.ExitStack() as streams:
        try:
            files.prepare()
            out, err = (streams.enter_context(files.open_stream(letter)) for letter in "oe")
        except OSError as error:
            raise Unmodelled(f"a job whose files can't be made: {error.strerror}") from None
        stdin, feed = os.pipe()
        streams.callback(os.close, stdin)
        os.write(feed, typed)
        os.close(feed)
        try:
            return children.spawn(
                argv,
                # PBS does not look for the program on PATH.
                executable=os.path.join(files.home, program),
                stdin=stdin,
                stdout=out,
                stderr=err,
                cwd=files.home,
                env=env,
                umask=files.umask,
            )
        except OSError as error:
            files.add_line(f"pbs_mom, exec of {program} failed with error: {error.strerror}")
            return 0


def least_seconds(files: JobFiles) -> int:
    """Return how long the job is sure to last, which is known if it begins with a sleep."""
    job = files.job
    text = shlex.join(_command(files)) if "executable" in job.attrs else decode(job.script or b"")
    text = text.removeprefix("/bin/sh -c '")
    return int(sleep[1]) if (sleep := _SLEEPS.match(text)) else 0
