"""The suites and tests in a set of files."""

import inspect
import re
import unittest
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ptl.utils.clusters import requirements
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.results.model import Case
from ptl.utils.runner.select import source
from ptl.utils.runner.select.loading import load_module, relative_file
from ptl.utils.suite.decorators import REQUIREMENTS_KEY, TAGKEY, TIMEOUT_KEY


@dataclass(frozen=True)
class Test:
    """A test method of a suite, which may have inherited it."""

    suite: type
    name: str
    path: Path

    __test__ = False

    @property
    def id(self) -> str:
        """The name that ``-t`` takes."""
        return f"{self.suite.__name__}.{self.name}"

    @property
    def method(self) -> Callable[..., Any]:
        """The function."""
        return getattr(self.suite, self.name)

    def _marks(self, key: str) -> list[Any]:
        """Return what decorators stored under ``key``: on base suites first, on the case last."""
        on_suites = [vars(base)[key] for base in reversed(self.suite.__mro__) if key in vars(base)]
        return on_suites + ([getattr(self.method, key)] if hasattr(self.method, key) else [])

    @property
    def tags(self) -> list[str]:
        """The tags of the case and its suite."""
        return sorted({str(tag) for tags in self._marks(TAGKEY) for tag in tags})

    @property
    def timeout(self) -> float | None:
        """The seconds that ``@timeout`` gives the case, or else its suite."""
        return (self._marks(TIMEOUT_KEY) or [None])[-1]

    @property
    def stated(self) -> list[requirements.Requirements]:
        """Each ``@requirements`` that applies, the one that wins last."""
        return self._marks(REQUIREMENTS_KEY)

    @property
    def skip_reason(self) -> str | None:
        """The reason that ``@skip`` gives, if the case or its suite has one."""
        for target in (self.suite, self.method):
            if getattr(target, "__unittest_skip__", False):
                return str(getattr(target, "__unittest_skip_why__", "") or "marked with @skip")
        return None

    def case(self, run_wide: requirements.Requirements | None = None) -> Case:
        """Describe the test. ``run_wide`` requirements take the place of the defaults."""
        try:
            wanted = requirements.effective(run_wide or {}, *self.stated)
        except ValueError as error:
            raise UsageError(f"{self.path}: @requirements of {self.id}: {error}") from None
        return Case(
            self.suite.__name__,
            self.name,
            module=self.suite.__module__,
            file=relative_file(self.path),
            path=str(self.path),
            doc=self.method.__doc__ or "",
            suite_doc=self.suite.__doc__ or "",
            tags=self.tags,
            requirements=wanted,
        )


@dataclass(frozen=True)
class Suite:
    """A class of tests. A base class may have none."""

    cls: type
    path: Path
    tests: list[Test]


def _wanted(default: bool, target: Any, vote: bool | None) -> bool:
    """Decide as nose does: a plugin first, then ``__test__``, then the name."""
    return bool(getattr(target, "__test__", default)) if vote is None else vote


def collect(
    files: Iterable[Path], warn: Callable[[str], None], user_plugins: Sequence[str] = ()
) -> list[Suite]:
    """Import the files, and return the suites that they define, each with its tests by name."""
    plugins = None
    if user_plugins:
        from ptl.utils.runner.select.plugins import nose_config

        plugins = nose_config(user_plugins).plugins
    suites: dict[type, Suite] = {}
    for path in files:
        try:
            module = load_module(path)
        except unittest.SkipTest as reason:
            warn(f"{path} is left out: {reason}")
            continue
        _check_decorated(module, path)
        for name, cls in sorted(vars(module).items()):
            if (
                isinstance(cls, type)
                and issubclass(cls, unittest.TestCase)
                and (cls.__module__, cls.__name__) == (module.__name__, name)
                and _wanted(True, cls, plugins.wantClass(cls) if plugins else None)
            ):
                suites[cls] = Suite(
                    cls, path, [Test(cls, n, path) for n in _names(cls, plugins, warn)]
                )
    return list(suites.values())


def _check_decorated(module: ModuleType, path: Path) -> None:
    """Refuse a file in which a suite has been lost to its decorator."""
    written = re.findall(r"^class\s+(\w+)", path.read_text(errors="replace"), re.MULTILINE)
    for name in written:
        if not isinstance(vars(module).get(name, object), type) and name in source.suites_in(path):
            raise UsageError(
                f"{path}: {name} is no longer a class, so its tests would never be run. "
                "Does a decorator lack its parentheses?"
            )


def _takes_only_self(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    return True


def _names(cls: type, plugins: Any, warn: Callable[[str], None]) -> list[str]:
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        members.update(vars(base))
    names = []
    for name, member in sorted(members.items()):
        if inspect.isfunction(member):
            is_test = name.startswith("test_") or (
                name.startswith("test") and _takes_only_self(member)
            )
        elif name.startswith("test_") and callable(getattr(cls, name)):
            is_test = True
        else:
            # What a decorator left of a test is an error, unless it made others in its place.
            lost = name.startswith("test_") and member is None and source.definitions(cls, name)
            if lost and not any(re.match(rf"{name}_\d", other) for other in members):
                names.append(name)
            continue
        method = getattr(cls, name)
        vote = plugins.wantMethod(method) if plugins else None
        if _wanted(is_test, method, vote):
            names.append(name)
        elif name in vars(cls) and name.lower().startswith("test") and _wanted(True, method, vote):
            warn(f"{cls.__name__}.{name} is not run: a test is named test* and takes only self")
    return names
