"""``DshUtils``: commands, files, settings and accounts on any host of the cluster."""

import inspect
import re
from collections.abc import Iterable

from ptl.lib.shell.accounts import Accounts
from ptl.lib.shell.files import Files
from ptl.lib.shell.settings import Settings

_STRACE_CALL = re.compile(
    r"(?:(?P<pid>\d+)\s+)?(?:(?P<time>[\d:.]+)\s+)?(?P<call>\w+)\((?P<args>.*)\)\s+= (?P<result>.*)"
)


def get_method_name(slf: object) -> str:
    """Return ``Class.method`` for the method of ``slf`` that calls this."""
    return f"{type(slf).__name__}.{inspect.stack(0)[1].function}"


class DshUtils(Files, Settings, Accounts):
    """What suites know as ``self.du``. A host of None is the one that tests run on."""

    def __init__(self) -> None:
        shared = {"PBS_HOME": "-d", "PBS_MANAGER_SERVICE_PORT": "-R", "PBS_MOM_SERVICE_PORT": "-M"}
        #: For ``map_pbs_conf_to_cmd``: the flag with which each daemon takes a setting.
        self.mom_conf_map = {**shared, "PBS_BATCH_SERVICE_PORT": "-S"}
        self.server_conf_map = {**shared, "PBS_BATCH_SERVICE_PORT": "-p"}
        self.sched_conf_map = {"PBS_HOME": "-d"}

    @property
    def platform(self) -> str:
        """The platform of the host that tests run on."""
        return self.get_platform()

    def parse_strace(self, lines: Iterable[str]) -> list[dict[str, str]]:
        """Return the ``pid``, ``time``, ``call``, ``args`` and ``result`` of each finished call."""
        return [match.groupdict() for line in lines if (match := _STRACE_CALL.match(line))]
