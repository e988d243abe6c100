"""What can be said of tests without a cluster: lists, descriptions and the suite tree."""

import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl.utils.runner.errors import writing
from ptl.utils.runner.reports.display import counted
from ptl.utils.runner.results.results_file import stated_requirements
from ptl.utils.runner.select.collection import Suite, Test
from ptl.utils.runner.select.loading import relative_file
from ptl.utils.runner.select.selection import tag_name
from ptl.utils.suite.decorators import TAGKEY

_UNTAGGED = "NoTags"


def by_suite(tests: Iterable[Test]) -> list[Suite]:
    """Return the suites of these tests, each with only those."""
    suites: dict[type, Suite] = {}
    for test in tests:
        suites.setdefault(test.suite, Suite(test.suite, test.path, [])).tests.append(test)
    return list(suites.values())


def _tests(suites: Iterable[Suite]) -> list[Test]:
    return [test for suite in suites for test in suite.tests]


def _suite_tags(suite: type) -> list[str]:
    return sorted(map(str, getattr(suite, TAGKEY, ())))


def _doc(text: str, depth: int) -> Iterator[str]:
    if text.strip():
        yield textwrap.indent(inspect.cleandoc(text), " " * depth)


def info(shown: Sequence[Suite], loaded: Sequence[Suite], verbose: bool) -> Iterator[str]:
    """``-i``: each suite's file, description, tests and heirs."""
    for suite in shown:
        yield f"Test Suite: {suite.cls.__name__}"
        yield f"    file: {relative_file(suite.path)}"
        yield f"    module: {suite.cls.__module__}"
        if tags := _suite_tags(suite.cls):
            yield f"    Tags: {', '.join(tags)}"
        yield "    Suite Doc:"
        yield from _doc(suite.cls.__doc__ or "", 8)
        yield "    Test Cases:"
        for test in suite.tests:
            yield f"\t{test.name}"
            if verbose:
                yield from _details(test)
        if heirs := [s.cls.__name__ for s in loaded if suite.cls in s.cls.__mro__[1:]]:
            yield "    Test suite hierarchy:"
            yield from (f"        {name}" for name in heirs)
        yield ""


def _details(test: Test) -> Iterator[str]:
    if test.tags:
        yield f"\t    Tags: {', '.join(test.tags)}"
    if stated := {key: value for layer in test.stated for key, value in layer.items()}:
        yield f"\t    Requirements: {', '.join(f'{k}={v}' for k, v in stated.items())}"
    yield from _doc(test.case().doc, 12)


def full_list(shown: Sequence[Suite], loaded: Sequence[Suite], verbose: bool) -> Iterator[str]:
    """``-L``: the same, with totals."""
    yield from info(shown, loaded, verbose)
    yield f"Total number of Test Suites: {len(shown)}"
    yield f"Total number of Test Cases: {len(_tests(shown))}"


def names(shown: Sequence[Suite], loaded: Sequence[Suite], verbose: bool) -> list[str]:
    """``--tags-info``: the chosen suites' names, or with ``verbose`` the tests'."""
    return sorted({test.id if verbose else test.suite.__name__ for test in _tests(shown)})


def tags(shown: Sequence[Suite], loaded: Sequence[Suite], verbose: bool) -> list[str]:
    """``--list-tags``: the tags in use."""
    return sorted({tag_name(tag) for test in _tests(shown) for tag in test.tags})


def _tagged(tags: list[str]) -> dict[str, Any]:
    nodes = [tag.partition("=")[2] for tag in tags if tag.startswith("numnodes=")]
    return {"tags": tags, "numnodes": nodes[-1] if nodes else "1"}


def _tree(tests: Sequence[Test]) -> dict[str, Any]:
    tree = {}
    for suite in by_suite(tests):
        cases = [test.case() for test in suite.tests]
        tree[suite.cls.__name__] = {
            "doc": cases[0].suite_doc,
            **_tagged(_suite_tags(suite.cls)),
            "file": cases[0].file,
            "module": cases[0].module,
            "tclist": {
                case.name: {"doc": case.doc, "requirements": stated_requirements(case)}
                | _tagged(case.tags)
                for case in cases
            },
        }
    return tree


def write_trees(shown: Sequence[Suite], loaded: Sequence[Suite], verbose: bool) -> Iterator[str]:
    """``--gen-ts-tree``: the tests by suite, and by tag, as two JSON files."""
    tests = _tests(shown)
    tagged: dict[str, list[Test]] = {_UNTAGGED: []}
    for test in tests:
        for tag in test.tags or [_UNTAGGED]:
            tagged.setdefault(tag, []).append(test)
    in_suites = f"{counted(len(tests), 'test')} in {counted(len(shown), 'suite')}"
    trees = {
        "ptl_ts_tree.json": (_tree(tests), in_suites),
        "ptl_tags_tree.json": (
            {tag: _tree(members) for tag, members in tagged.items()},
            counted(len(tagged) - 1, "tag"),
        ),
    }
    for name, (tree, holding) in trees.items():
        path = Path(name).absolute()
        with writing(path):
            path.write_text(json.dumps(tree, indent=4) + "\n")
        yield f"Wrote {path}: {holding}"


LISTINGS = {
    "info": info,
    "list": full_list,
    "tags-info": names,
    "list-tags": tags,
    "gen-ts-tree": write_trees,
}
