"""Print ``reference.md``, from the facades' names and the library's own signatures and comments.

python doc/make_reference.py > doc/reference.md
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

HEAD = """# Reference

All that PTL's public modules export, made from the code by `make_reference.py`. `help()` gives
defaults and details, and [the API](api.md) explains how the main calls behave. A class also has
the members of its bases. For `self.clock`, see [the skipping clock](clock.md)."""
#: The classes that most suites use come first.
FIRST = ["PBSTestSuite", "Server", "Scheduler", "MoM", "Comm", "PBSService", "Job", "Reservation"]
#: A name that several modules export is listed under the first of these that does.
WIDEST = ["ptl.lib.pbs_ifl_mock", "ptl.utils.pbs_testusers", "ptl.utils.pbs_testsuite"]
#: The most names that a module's section repeats from other sections.
MOST_REPEATED = 20


def facades() -> list[ModuleType]:
    """Return the public modules."""
    names = [
        found.name
        for package in map(importlib.import_module, ("ptl.lib", "ptl.utils", "ptl.utils.plugins"))
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        if found.name.rpartition(".")[2].startswith(("pbs_", "ptl_"))
    ]
    return [importlib.import_module(name) for name in dict.fromkeys([*WIDEST, *sorted(names)])]


def ours(thing: Any) -> bool:
    """Return whether this is a class or a function of PTL's."""
    return (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__module__[:4] == "ptl."


def markdown(text: str) -> str:
    """Return reStructuredText as Markdown that fits in a table."""
    return text.replace("``", "`").replace("|", r"\|")


def summary(thing: Any) -> str:
    """Return the first line of a docstring."""
    return markdown((inspect.getdoc(thing) or "").partition("\n")[0])


def call(name: str, function: Any) -> str:
    """Return a call with the names of its parameters."""
    parameters = inspect.signature(function).parameters.values()
    bare = [inspect.Parameter(each.name, each.kind) for each in parameters if each.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def table(heading: str, rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield a table, if there are any rows."""
    if lines := [f"| {name} | {text} |" for name, text in rows]:
        yield "\n".join([f"| {heading} | What it is or does |", "|---|---|", *lines])


def run_on(label: str, words: Iterable[str]) -> Iterator[str]:
    """Yield a paragraph that lists the words, if there are any."""
    if text := ", ".join(words):
        yield textwrap.fill(f"{label}: {text}.", 100, break_long_words=False)


@functools.cache
def fields(kind: type) -> dict[str, str]:
    """Return the fields that a class's own source sets or declares, with their ``#:`` comments."""
    source = textwrap.dedent(inspect.getsource(kind))
    lines, tree = source.splitlines(), ast.parse(source).body[0]
    assert isinstance(tree, ast.ClassDef)
    declared = [each for each in tree.body if isinstance(each, ast.Assign | ast.AnnAssign)]
    found: dict[str, str] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                pass
            case ast.Name(name, ast.Store()) if any(node in ast.walk(each) for each in declared):
                pass
            case _:
                continue
        comment, above = "", node.lineno - 2
        while (line := lines[above].strip()).startswith("#:"):
            comment, above = f"{line[3:]} {comment}", above - 1
        found[name] = found.get(name) or markdown(comment.strip())
    return found


def describe(kind: type, exported: set[type]) -> Iterator[str]:
    """Yield a class's section: what it has that no exported base gives it."""
    bases = [base for base in kind.__mro__[1:] if base in exported]
    inherited = {each for base in bases for each in base.__mro__}
    own = [base for base in kind.__mro__ if ours(base) and base not in inherited]
    yield f"### {kind.__name__}"
    made = any({"__init__", "__new__"} & vars(base).keys() for base in own)
    words = [f"{call(kind.__name__, kind)}." if made else "", summary(kind)]
    words += [f"Its base is [{base.__name__}](#{base.__name__.lower()})." for base in bases[:1]]
    yield " ".join(filter(None, words))
    rows, plain = [], []
    comments = {name: text for base in own for name, text in fields(base).items() if text}
    names = {name for base in own for name in (*vars(base), *fields(base))}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and callable(member):
            alias = member.__name__ != name and hasattr(kind, member.__name__)
            text = f"Another name for `{member.__name__}`." if alias else summary(member)
            rows.append((f"`{name}`" if alias else call(name, member), text))
        elif name in comments:
            rows.append((f"`{name}`", comments[name]))
        elif isinstance(member, property | functools.cached_property) and summary(member):
            rows.append((f"`{name}`", summary(member)))
        else:
            plain.append(f"`{name}`")
    yield from table("Member", rows)
    yield from run_on("Fields", plain)


def constant(name: str, value: object) -> str:
    """Return a constant's name, with its value if that is a word such as an account's name."""
    named = isinstance(value, str) or type(value).__name__ in ("PbsUser", "PbsGroup")
    return f"`{name}`=`{value}`" if named else f"`{name}`"


def some(names: Iterable[str]) -> list[str]:
    """Return the names as code or, if they are many, their number."""
    words = [f"`{name}`" for name in names]
    return words if len(words) <= MOST_REPEATED else [f"{len(words)} names"]


def section(module: ModuleType, names: list[str], exported: set[type]) -> Iterator[str]:
    """Yield the part of the page that describes these names of a module."""
    yield f"## {module.__name__}"
    yield summary(module)
    things = {name: getattr(module, name) for name in names}
    code = {name: thing for name, thing in things.items() if ours(thing)}
    classes = {name: thing for name, thing in code.items() if inspect.isclass(thing)}
    errors = {name: kind for name, kind in classes.items() if issubclass(kind, BaseException)}
    functions = ((call(name, f), summary(f)) for name, f in code.items() if name not in classes)
    yield from table("Function or decorator", functions)
    yield from table("Error", (error(kind, exported) for kind in errors.values()))
    others = {name: thing for name, thing in things.items() if name not in code}
    python = [name for name, each in others.items() if inspect.ismodule(each) or callable(each)]
    yield from run_on("Constants", (constant(*it) for it in others.items() if it[0] not in python))
    yield from run_on("From Python's library", (f"`{name}`" for name in python))
    yield from run_on(
        "Listed under other modules", some(n for n in module.__all__ if n not in names)
    )
    for name in dict.fromkeys([*FIRST, *sorted(classes)]):
        if name in classes and name != classes[name].__name__:
            yield f"`{name}` is another name for `{classes[name].__name__}`."
        elif name in classes and name not in errors:
            yield from describe(classes[name], exported)


def error(kind: type, exported: set[type]) -> tuple[str, str]:
    """Return an error's row: its base, and any fields that it adds."""
    base = next(base for base in kind.__mro__[1:] if base in exported or not ours(base))
    own = [each for each in kind.__mro__ if ours(each) and each not in base.__mro__]
    added = ", ".join(f"`{name}`" for each in own for name in fields(each) if name[0] != "_")
    has = f" Fields: {added}." if added else ""
    return f"`{kind.__name__}`", f"{summary(kind)} Its base is `{base.__name__}`.{has}"


def page() -> Iterator[str]:
    """Yield the paragraphs of the page."""
    yield HEAD
    modules = facades()
    things = (getattr(module, name) for module in modules for name in module.__all__)
    exported = {thing for thing in things if inspect.isclass(thing) and ours(thing)}
    seen: set[str] = set()
    sections, paths = [], []
    for module in modules:
        names = [name for name in module.__all__ if name not in seen]
        seen.update(names)
        if names or not module.__name__.startswith("ptl.lib."):
            sections.append(list(section(module, names, exported)))
        else:
            paths.append((f"`{module.__name__}`", ", ".join(some(module.__all__))))
    # The suite's own module leads.
    sections.insert(0, sections.pop(len(WIDEST) - 1))
    for paragraphs in sections:
        yield from paragraphs
    yield "## Other import paths"
    yield from table("Module", paths)


if __name__ == "__main__":
    print("\n\n".join(page()))
