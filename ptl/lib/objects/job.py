"""``Job``: what to give ``qsub``."""

import functools
import math
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core import ifl
from ptl.lib.core.users import TEST_USER, PbsUser, user_name
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import CRAY_PLATFORMS, Host
from ptl.lib.objects import cray, resources
from ptl.lib.objects.arguments import Submission, flags
from ptl.lib.objects.resource_resv import ResourceResv

_ARGUMENT = "<jsdl-hpcpa:Argument>{}</jsdl-hpcpa:Argument>"
_TAGGED = re.compile(r"<jsdl-hpcpa:\w+>(.*?)</jsdl-hpcpa:\w+>", re.DOTALL)
_WALLTIMES = {"walltime", "min_walltime", "max_walltime"}
# What ``preserve_env`` leaves to the job's owner.
_IDENTITY = {"HOME", "LOGNAME", "MAIL", "USER"}
_EAT_CPU = """#!/bin/bash
while [ -z "$1" ] || [ "$SECONDS" -lt "$1" ]; do :; done
"""


@functools.cache
def sleep_command(host: Host) -> str:
    """Return the program that jobs sleep with on this host: PBS's own, where it is installed."""
    try:
        path = f"{host.read_conf()['PBS_EXEC']}/bin/pbs_sleep"
    except (OSError, KeyError):
        return "/bin/sleep"
    return path if host.existing([path]) else "/bin/sleep"


def _untagged(value: Any) -> list[str]:
    """Return the words of an executable or argument list, with or without PBS's XML tags."""
    words = value if isinstance(value, list | tuple) else _TAGGED.findall(str(value)) or [value]
    return [str(word) for word in words]


class Job(ResourceResv):
    """A job of ``username``'s, which sleeps for 100 seconds unless told otherwise.

    With the attribute ``ATTR_inter`` it is interactive, and types each command of
    ``interactive_script``, a list of ``(command, pattern to wait for)``.
    """

    #: What ``attributes`` shows before submission. These are not passed to ``qsub``.
    dflt_attributes: dict[str, Any] = {  # noqa: RUF012
        ifl.ATTR_N: "STDIN",
        ifl.ATTR_j: "n",
        ifl.ATTR_m: "a",
        ifl.ATTR_p: "0",
        ifl.ATTR_r: "y",
        ifl.ATTR_k: "oe",
    }
    runtime = 100

    def __init__(
        self,
        username: PbsUser | str | None = TEST_USER,
        attrs: Mapping[str, Any] | None = None,
        jobname: str | None = None,
    ) -> None:
        super().__init__(username, None, self.dflt_attributes)
        self.script_body: str | None = None
        self.interactive_script: Sequence[Sequence[str]] = ()
        self.interactive_handle: Any = None
        #: Whether an interactive ``qsub`` sees the test's environment.
        self.preserve_env = False
        self._cray_defaults: dict[str, str] = {}
        self._command: list[str] = []
        self._sleep: Any = None
        self.set_variable_list(self.username)
        self.set_sleep_time(self.runtime)
        self.set_attributes({**(attrs or {}), **({ifl.ATTR_N: jobname} if jobname else {})})

    def set_attributes(self, a: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        """Add these attributes, given as a mapping or as pairs, to those already set."""
        added = dict(a or {})
        super().set_attributes(added)
        if ifl.ATTR_executable in added:
            self.set_execargs(_untagged(added[ifl.ATTR_executable])[0])
        if ifl.ATTR_Arglist in added and self._command:
            self.set_execargs(self._command[0], _untagged(added[ifl.ATTR_Arglist]))
        self._show_cray_defaults()

    def unset_attributes(self, attrl: Iterable[str] | str = ()) -> None:
        """Remove these attributes. A job without an executable or a script does nothing."""
        names = [attrl] if isinstance(attrl, str) else list(attrl)
        super().unset_attributes(names)
        if ifl.ATTR_Arglist in names:
            self._command, self._sleep = self._command[:1], None
        if ifl.ATTR_executable in names:
            self._command, self._sleep = [], None
        self._show_cray_defaults()

    def _show_cray_defaults(self) -> None:
        """Keep ``attributes`` true to what would be submitted."""
        if self.platform in CRAY_PLATFORMS:
            for name in self._cray_defaults:
                self.attributes.pop(name, None)
            self._cray_defaults = cray.defaults(self.custom_attrs, self.script_body)
            self.attributes.update(self.custom_attrs | self._cray_defaults)

    def add_cray_vntype(self, select: str | None = None) -> str:
        """Return ``select`` with ``vntype=cray_compute`` in each chunk that names no place."""
        return cray.with_vntype(select or "1:ncpus=1")

    def set_variable_list(
        self, user: PbsUser | str | None = None, workdir: str | None = None
    ) -> None:
        """Make the job ``user``'s, and show in ``attributes`` where it is submitted from."""
        self.username = user_name(user) or get_host().login
        home = PbsUser.get_user(self.username).home or ""
        variables = {"HOME": home, "LOGNAME": self.username, "WORKDIR": workdir or home}
        shown = ",".join(f"PBS_O_{name}={value}" for name, value in variables.items())
        self.attributes[ifl.ATTR_v] = self.custom_attrs.get(ifl.ATTR_v, shown)

    def set_sleep_time(self, duration: float | str) -> None:
        """Make the job sleep for this many seconds, unless it has a script."""
        self.set_execargs(sleep_command(get_host()), duration)
        self._sleep = duration

    def set_execargs(self, executable: str, arguments: Any = None) -> None:
        """Make the job run ``executable`` with one argument or a list, unless it has a script."""
        given = [] if arguments is None else arguments
        words = [str(word) for word in (given if isinstance(given, list | tuple) else [given])]
        self._command, self._sleep = [executable, *words], None
        self.attributes[ifl.ATTR_executable] = executable
        self.attributes.pop(ifl.ATTR_Arglist, None)
        if words:
            self.attributes[ifl.ATTR_Arglist] = "".join(map(_ARGUMENT.format, words))

    def create_script(
        self,
        body: str | Iterable[str] | None = None,
        asuser: PbsUser | str | None = None,
        hostname: str | None = None,
    ) -> str | None:
        """Write a script, given as text or as lines, for the job to run; return its path."""
        if body is None:
            return None
        self.script_body = body if isinstance(body, str) else "\n".join(body)
        self.script = self._program(self.script_body, "PtlPbsJobScript", asuser, hostname)
        self._show_cray_defaults()
        return self.script

    def create_eatcpu_job(self, duration: float | None = None, hostname: str | None = None) -> str:
        """Make the job keep a core busy, by default for ever; return the program's path."""
        path = self._program(_EAT_CPU, "PtlPbsEatCpu", None, hostname)
        self.set_execargs(path, None if duration is None else math.ceil(float(duration)))
        return path

    def _program(
        self, body: str, prefix: str, owner: PbsUser | str | None, hostname: str | None
    ) -> str:
        path = self.du.create_temp_file(hostname, prefix=prefix, asuser=owner, body=body)
        self.du.chmod(hostname, path=path, mode=0o755, runas=owner)
        return path

    def create_subjob_id(self, job_array_id: str, subjob_index: int | str) -> str:
        """Return the id of one subjob: ``31[4].server`` for ``31[].server`` and 4."""
        return job_array_id.replace("[]", f"[{subjob_index}]", 1)

    def submission(self, platform: str, mock: bool) -> Submission:
        """Return what ``qsub`` is given, on this platform and for mock or real MoMs."""
        attrs = dict(self.custom_attrs)
        on_cray = platform in CRAY_PLATFORMS
        if on_cray:
            attrs |= cray.defaults(attrs, self.script_body)
        sleeps = self._sleep is not None and not self.script
        if mock and sleeps and not _WALLTIMES & resources.in_attributes(attrs).keys():
            attrs["Resource_List.walltime"] = math.ceil(float(self._sleep))
        if "=\\'" in str(attrs.get(ifl.ATTR_v)):
            # Suites write a=\'x\,y\' where upstream passes the variables through a shell.
            attrs[ifl.ATTR_v] = re.sub(r"\\(.)", r"\1", attrs[ifl.ATTR_v])
        argv = flags(attrs, "qsub")
        interactive = ifl.ATTR_inter in attrs
        inherited = os.environ.keys() - _IDENTITY if interactive and self.preserve_env else ()
        env = {name: os.environ[name] for name in inherited}
        if self.script:
            return Submission([*argv, self.script], env=env)
        if not self._command or (interactive and sleeps):
            return Submission(argv, env=env)
        if on_cray and not interactive and cray.uses_compute_nodes(attrs):
            # A script, as only the login shell has aprun on its path. Compute nodes have no PBS.
            command = ["sleep", str(self._sleep)] if sleeps else self._command
            return Submission(argv, encode(shlex.join([*cray.LAUNCHER, *command]) + "\n"))
        return Submission([*argv, "--", *self._command], env=env)
