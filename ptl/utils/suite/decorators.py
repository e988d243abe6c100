"""The decorators of suites and test cases.

They store values on what they decorate and return it, so they stack in any order.
"""

import functools
import importlib.util
import unittest
from collections.abc import Callable, Container
from typing import Any, ParamSpec, TypeVar

from ptl.lib.core.truth import to_bool
from ptl.utils.clusters.requirements import REQUIREMENTS_INFO

__all__ = [
    "MINIMUM_TESTCASE_TIMEOUT",
    "NUMNODES",
    "REGRESSION",
    "REQUIREMENTS_INFO",
    "REQUIREMENTS_KEY",
    "SETUPLOG",
    "SMOKE",
    "TAGKEY",
    "TEARDOWNLOG",
    "TIMEOUT_KEY",
    "checkModule",
    "checkMomBashVersion",
    "default_requirements",
    "requirements",
    "runOnlyOnLinux",
    "skip",
    "skipOnCpuSet",
    "skipOnCray",
    "skipOnShasta",
    "tags",
    "testparams",
    "timeout",
]

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

REQUIREMENTS_KEY = "__PTL_REQS_LIST__"
PARAMS_KEY = "__PTL_PARAMS__"
TAGKEY = "__PTL_TAGS_LIST__"
TIMEOUT_KEY = "__testcase_timeout__"
MINIMUM_TESTCASE_TIMEOUT = 600
# Tags, and the names of a test's two other logs, as suites spell them.
SMOKE, REGRESSION, NUMNODES = "smoke", "regression", "numnodes"
SETUPLOG, TEARDOWNLOG = "setuplog", "teardownlog"
default_requirements = REQUIREMENTS_INFO

#: For each mark: the question put to every MoM, the answer that skips the test, and the reason.
MOM_CONDITIONS = {
    "__skip_on_cray__": ("is_cray", True, "capability not supported on Cray"),
    "__skip_on_shasta__": ("is_shasta", True, "capability not supported on Cray Shasta"),
    "__skip_on_cpuset__": (
        "is_cpuset_mom",
        True,
        "capability not supported on cgroup cpuset system",
    ),
    "__run_only_on_linux__": ("is_only_linux", False, "capability supported only on Linux"),
    "__check_mom_bash_version__": (
        "check_mom_bash_version",
        False,
        "capability supported only for bash version >= 4.2.46",
    ),
}


def _mark(target: T, key: str, value: Any) -> T:
    setattr(target, key, value)
    return target


def _needs_parentheses(factory: Callable[P, R]) -> Callable[P, R]:
    """Used bare, such a decorator would put a function of its own in the test's place, and pass.

    Make the test, or each of the suite's tests, an error instead.
    """

    def refuse(*_: Any) -> None:
        raise TypeError(f"@{factory.__name__} needs parentheses, as in @{factory.__name__}(...)")

    @functools.wraps(factory)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Any:
        target = args[0] if len(args) == 1 and not kwargs else None
        if isinstance(target, type):
            return _mark(target, "setUpClass", classmethod(refuse))
        if callable(target):
            return functools.wraps(target)(lambda *_: refuse())
        return factory(*args, **kwargs)

    return checked


@_needs_parentheses
def tags(*names: str, **values: Any) -> Callable[[T], T]:
    """Tag a suite or a case, for ``--tags``. ``key=value`` becomes the tag ``"key=value"``."""
    new = [*names, *(f"{key}={value}" for key, value in values.items())]
    return lambda target: _mark(target, TAGKEY, sorted({*getattr(target, TAGKEY, ()), *new}))


def get_tag_value(method: object, cls: type | None, tag_name: str, default: Any = False) -> Any:
    """Return the text of a test's tag, or else of its suite's; True for a tag without a value."""
    for tag in (*getattr(method, TAGKEY, ()), *getattr(cls, TAGKEY, ())):
        name, valued, value = str(tag).partition("=")
        if name == tag_name:
            return value if valued else True
    return default


def skip(reason: Any = "Skipped test execution") -> Any:
    """Skip a suite or a case, before any set-up. Works with or without parentheses."""
    if callable(reason):
        return skip()(reason)
    return unittest.skip(reason)


@_needs_parentheses
def timeout(val: float) -> Callable[[T], T]:
    """Allow ``val`` seconds, if that is more than the run's own limit."""
    return lambda target: _mark(target, TIMEOUT_KEY, int(val))


@_needs_parentheses
def requirements(**wanted: Any) -> Callable[[T], T]:
    """State what a suite or a case needs of the cluster; see ``REQUIREMENTS_INFO``."""

    def decorate(target: T) -> T:
        return _mark(target, REQUIREMENTS_KEY, {**getattr(target, REQUIREMENTS_KEY, {}), **wanted})

    return decorate


@_needs_parentheses
def checkModule(modname: str) -> Callable[[T], T]:
    """Skip a suite or a case unless the module ``modname`` is installed."""
    try:
        installed = importlib.util.find_spec(modname) is not None
    except ImportError:
        installed = False
    return (lambda target: target) if installed else skip(f"Module unavailable: {modname}")


def skipOnCray(function: T) -> T:
    """Skip a suite or a case on a Cray or the Cray ALPS simulator."""
    return _mark(function, "__skip_on_cray__", True)


def skipOnShasta(function: T) -> T:
    """Skip a suite or a case on a Cray Shasta system."""
    return _mark(function, "__skip_on_shasta__", True)


def skipOnCpuSet(function: T) -> T:
    """Skip a suite or a case where a MoM runs on a cgroup cpuset system."""
    return _mark(function, "__skip_on_cpuset__", True)


def runOnlyOnLinux(function: T) -> T:
    """Skip a suite or a case unless every MoM runs on plain Linux."""
    return _mark(function, "__run_only_on_linux__", True)


def checkMomBashVersion(function: T) -> T:
    """Skip a suite or a case where a MoM's bash is older than 4.2.46."""
    return _mark(function, "__check_mom_bash_version__", True)


def skip_if_unsuited(suite: type, marks: Container[str], case: str | None = None) -> None:
    """Raise ``SkipTest`` if, by these marks, the MoMs rule out the suite or its test ``case``."""
    marked = (suite, getattr(suite, case)) if case else (suite,)
    for key, (question, answer, reason) in MOM_CONDITIONS.items():
        if key in marks and any(getattr(target, key, False) for target in marked):
            for mom in (getattr(suite, "moms", None) or {}).values():
                if bool(getattr(mom, question)()) == answer:
                    raise unittest.SkipTest(f"{reason}: {mom.shortname}")


def _like(default: Any, name: str, given: Any) -> Any:
    """Return the ``-p`` value ``given`` with the type of ``default``."""
    if not isinstance(given, str) or not isinstance(default, int | float):
        return given
    try:
        return to_bool(given) if isinstance(default, bool) else type(default)(given)
    except ValueError:
        raise ValueError(f"-p {name}={given}: expected {type(default).__name__}") from None


@_needs_parentheses
def testparams(**defaults: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a case parameters, ``self.conf["Suite.key"]``, which ``-p Suite.key=`` overrides."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def with_params(self: Any, *args: Any) -> Any:
            named = {f"{type(self).__name__}.{key}": value for key, value in defaults.items()}
            self.testconf = {
                name: _like(value, name, self.conf.get(name, value))
                for name, value in named.items()
            }
            # On the instance, so that one case's defaults never reach the next.
            self.conf = {**self.conf, **self.testconf}
            return function(self, *args)

        listed = "".join(f"\n\t{key} : {value}" for key, value in defaults.items())
        with_params.__doc__ = f"{function.__doc__ or ''}Test Params:{listed}\n"
        return _mark(with_params, PARAMS_KEY, [*getattr(function, PARAMS_KEY, ()), *defaults])

    return decorate


testparams.__test__ = False  # type: ignore[attr-defined]
