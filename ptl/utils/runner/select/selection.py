"""Choosing tests by name and by tag."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ptl.utils.runner.errors import UsageError, unknown
from ptl.utils.runner.inputs import split_list
from ptl.utils.runner.select.collection import Suite, Test


def by_name(suites: Sequence[Suite], name: str, follow_child: bool) -> list[Test]:
    """Return the tests that ``Suite`` or ``Suite.test`` stands for."""
    suite_name, _, test_name = name.partition(".")
    family = [s for s in suites if suite_name in (base.__name__ for base in s.cls.__mro__)]
    if not family:
        raise unknown("suite", suite_name, (suite.cls.__name__ for suite in suites))
    chosen = family if follow_child else [s for s in family if s.cls.__name__ == suite_name]
    tests = [test for suite in chosen for test in suite.tests]
    if not tests and any(suite.tests for suite in family):
        raise UsageError(f"{suite_name} has no tests of its own; --follow-child takes its heirs")
    named = [test for test in tests if test_name in ("", test.name)]
    if test_name and not named:
        raise unknown("test", name, (test.id for test in tests))
    return named


def tag_name(tag: str) -> str:
    """Return a tag without its value."""
    return tag.partition("=")[0].strip()


def _has(test: Test, wanted: str) -> bool:
    name, valued, value = (part.strip() for part in wanted.lower().partition("="))
    pairs = (tag.lower().partition("=") for tag in test.tags)
    return any(key == name and (not valued or given == value) for key, _, given in pairs)


def _value(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


class TagFilter:
    """``--tags`` and ``--eval-tags``: a test is taken if it satisfies any one of them."""

    def __init__(self, groups: Iterable[str], expressions: Iterable[str]) -> None:
        self._groups = [split_list([group]) for group in groups]
        if [] in self._groups:
            raise UsageError("--tags names no tag")
        #: Each tag that is named, and whether it is only ever ruled out.
        self._named: dict[str, bool] = {}
        for term in (term for group in self._groups for term in group):
            self._note(tag_name(term.removeprefix("!")), term.startswith("!"))
        self._expressions = [(text, self._compile(text)) for text in expressions]

    def __bool__(self) -> bool:
        return bool(self._groups or self._expressions)

    def _note(self, name: str, negated: bool) -> None:
        self._named[name] = self._named.get(name, True) and negated

    def _compile(self, text: str) -> Any:
        try:
            tree = ast.parse(text.strip(), mode="eval")
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"--eval-tags {text!r}: {error.args[0]}") from None
        nodes = list(ast.walk(tree))
        negated = [n.operand for n in nodes if isinstance(getattr(n, "op", None), ast.Not)]  # type: ignore[attr-defined]
        for node in nodes:
            if isinstance(node, ast.Name):
                self._note(node.id, node in negated)
        return compile(tree, "--eval-tags", "eval")

    def check(self, tests: Iterable[Test], warn: Callable[[str], None]) -> None:
        """Refuse a tag that no test has. One that is only ruled out gets a warning."""
        known = {tag_name(tag).lower() for test in tests for tag in test.tags}
        for name, negated in self._named.items():
            if name.lower() not in known:
                if not negated:
                    raise unknown("tag", name, known)
                warn(str(unknown("tag", name, known)))

    def takes(self, test: Test) -> bool:
        """Return whether the test's tags satisfy the filter."""
        return any(
            all(_has(test, term.removeprefix("!")) != term.startswith("!") for term in group)
            for group in self._groups
        ) or any(self._holds(text, code, test) for text, code in self._expressions)

    def _holds(self, text: str, code: Any, test: Test) -> bool:
        pairs = (tag.partition("=") for tag in test.tags)
        values = {key.lower(): _value(value) if valued else True for key, valued, value in pairs}
        names = {name: values.get(name.lower(), False) for name in self._named}
        try:
            return bool(eval(code, {"__builtins__": {}}, names))
        except Exception as error:
            raise UsageError(f"--eval-tags {text!r}, for {test.id}: {error}") from None


def matching(tests: Iterable[Test], expression: str) -> list[Test]:
    """``-k``: words to find in ``Suite.test``, in any letter case, with and, or and not."""
    words: list[str] = []

    def named(found: re.Match[str]) -> str:
        words.append(found[0].lower())
        return found[0] if found[0] in ("and", "or", "not") else f"_{len(words) - 1}"

    def holds(node: ast.expr, name: str) -> bool:
        match node:
            case ast.BoolOp(op, values):
                return (all if isinstance(op, ast.And) else any)([holds(v, name) for v in values])
            case ast.UnaryOp(_, operand):
                return not holds(operand, name)
            case ast.Name(number):
                return words[int(number[1:])] in name
        raise SyntaxError

    try:
        tree = ast.parse(re.sub(r"[^\s()]+", named, " ".join(expression.split())), mode="eval")
        return [test for test in tests if holds(tree.body, test.id.lower())]
    except SyntaxError:
        raise UsageError(f"-k {expression!r}: expected words joined by and, or and not") from None


def select(
    suites: Sequence[Suite],
    names: Sequence[str],
    excluded: Sequence[str],
    follow_child: bool,
    tags: TagFilter,
    keywords: Sequence[str],
    warn: Callable[[str], None],
) -> list[Test]:
    """Return the chosen tests, each suite's together, in the order named. There is at least one."""
    everything = [test for suite in suites for test in suite.tests]
    tests = [test for name in names for test in by_name(suites, name, follow_child)]
    unwanted = {test for name in excluded for test in by_name(suites, name, follow_child)}
    for expression in keywords:
        unwanted |= set(everything) - set(matching(everything, expression))
    tags.check(everything, warn)
    grouped: dict[str, list[Test]] = {}
    for test in dict.fromkeys(tests if names else everything):
        if test not in unwanted and (not tags or tags.takes(test)):
            group = grouped.setdefault(test.suite.__name__, [])
            group.append(test)
            if group[0].suite is not test.suite:
                raise UsageError(
                    f"{group[0].path} and {test.path} both have a suite {test.suite.__name__}, "
                    "and results are kept by that name: rename one, or run them apart"
                )
    if not grouped:
        cause = "the selection rules out every test" if everything else "found no suite with tests"
        raise UsageError(f"no tests to run: {cause}")
    return [test for group in grouped.values() for test in group]
