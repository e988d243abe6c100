"""``Preparing``: the steps of ``setUpClass`` that read parameters and decide what to skip."""

import inspect
import logging
from collections.abc import Callable
from typing import Any, ClassVar

from ptl.lib.cluster.current import current, get_host
from ptl.lib.core import users
from ptl.lib.shell.dshutils import DshUtils
from ptl.utils.suite.decorators import MOM_CONDITIONS, skip_if_unsuited

logger = logging.getLogger(__name__)

#: The ``-p`` keys that put other accounts in the test users' places.
_USER_KEYS = {
    "test-users": users.PBS_USERS,
    "oper-users": users.PBS_OPER_USERS,
    "mgr-users": users.PBS_MGR_USERS,
    "data-users": users.PBS_DATA_USERS,
    "root-users": users.PBS_ROOT_USERS,
    "build-users": users.PBS_BUILD_USERS,
    "daemon-users": users.PBS_DAEMON_SERVICE_USERS,
}


class setUpClassError(Exception):
    """A suite could not be set up."""


def _heeding(mark: str, decorator: str) -> Any:
    def step(cls: type["Preparing"]) -> None:
        cls.heeded_marks = {*cls.heeded_marks, mark}
        skip_if_unsuited(cls, [mark])

    step.__doc__ = f"Have ``@{decorator}`` count. If it is on the suite, that is decided now."
    return classmethod(step)


def _announcing(words: str) -> Any:
    def step(cls: type, iscls: bool = False) -> None:
        logger.debug("%s of %s", words.format("Class" * iscls), cls.__name__)

    step.__doc__ = f"Log the {words.format('')}, or with ``iscls`` of the class's."
    return classmethod(step)


class Preparing:
    """A part of ``PBSTestSuite``. It is a base, as suites override these steps."""

    conf: dict[str, Any]
    param: ClassVar[str | None] = None
    use_cur_setup = False
    #: The names of the client hosts.
    clients: list[str]
    #: The suite's tests, by name.
    test_dict: dict[str, Callable[..., Any]]
    #: The marks, of decorators such as ``@skipOnCray``, that the ``skip_*`` steps have let count.
    heeded_marks = set(MOM_CONDITIONS)  # noqa: RUF012

    @classmethod
    def parse_param(cls) -> None:
        """Set ``conf`` to the run's parameters, and any other keys in ``param``."""
        params = current().context.options.params
        own = [f"{key}={value}" if value else key for key, value in params.items()]
        text = f",{cls.param or ''},"
        for pair in own:  # A value of the run's may hold a comma.
            text = text.replace(f",{pair},", ",", 1)
        added = (pair.partition("=") for pair in text.split(",") if pair.strip())
        cls.conf = {key.strip(): value.strip() for key, _, value in added} | params

    @classmethod
    def init_param(cls) -> None:
        """Put the parameters in force: the test users' names, and the client hosts."""
        cls.use_cur_setup = current().context.options.use_current_setup
        clients = cls.conf.get("clients", "").split(":")
        cls.clients = [entry.partition("@")[0] for entry in clients if entry]
        for key, accounts in _USER_KEYS.items():
            for account, name in zip(accounts, cls.conf.get(key, "").split(":"), strict=False):
                account.rename(name or account.name)

    @classmethod
    def check_users_exist(cls) -> bool:
        """Raise ``setUpClassError`` unless the host that tests run on has ``REQUIRED_USERS``."""
        exists = DshUtils().check_user_exists
        if missing := [str(user) for user in users.REQUIRED_USERS if not exists(user)]:
            raise setUpClassError(
                f"{get_host().name} has no user {', '.join(missing)}: run pbs_config --make-ug"
            )
        return True

    @classmethod
    def populate_test_dict(cls) -> None:
        """Set ``test_dict``."""
        members = ((name, getattr(cls, name)) for name in dir(cls) if name.startswith("test"))
        cls.test_dict = {name: each for name, each in members if inspect.isfunction(each)}

    skip_cray_tests = _heeding("__skip_on_cray__", "skipOnCray")
    skip_shasta_tests = _heeding("__skip_on_shasta__", "skipOnShasta")
    skip_cpuset_tests = _heeding("__skip_on_cpuset__", "skipOnCpuSet")
    run_only_on_linux = _heeding("__run_only_on_linux__", "runOnlyOnLinux")
    check_mom_bash_version = _heeding("__check_mom_bash_version__", "checkMomBashVersion")

    log_enter_setup = _announcing("start of setUp{}")
    log_end_setup = _announcing("end of setUp{}")
    log_enter_teardown = _announcing("start of tearDown{}")
    log_end_teardown = _announcing("end of tearDown{}")
