"""Finding and importing the files that hold suites."""

import functools
import importlib
import os
import re
import sys
import unittest
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from types import ModuleType

import ptl
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.outcomes import as_unittest
from ptl.utils.runner.tracebacks import describe

_CLASS = re.compile(rb"^class\s+(\w+)\s*\(([^)]*)", re.MULTILINE)
_SUITE_FILE = re.compile(r"pbs_|test_|__init__")
_SUITE_BASE = re.compile(rb"Test|Suite")
_FRAMEWORK = Path(ptl.__file__).resolve().parent


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read the folder {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        if Path(parent) == _FRAMEWORK or "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        for name in sorted(files):
            if name.endswith(".py") and not name.startswith("."):
                yield Path(parent, name)


def _classes(path: Path) -> set[str]:
    """Return the classes in a file that looks as if it holds suites, without importing it."""
    try:
        found = _CLASS.findall(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    likely = _SUITE_FILE.match(path.name) or any(_SUITE_BASE.search(bases) for _, bases in found)
    return {name.decode() for name, _ in found} if likely else set()


def find_files(paths: Iterable[str], suites: Collection[str] = ()) -> list[Path]:
    """Return the files named, and the suites' files in the folders named.

    If the folders' files plainly define all of ``suites``, the other files are left out.
    """
    named, found = [], {}
    for given in paths:
        path = Path(os.path.abspath(given))
        if path.is_dir():
            found.update({file: _classes(file) for file in _walk(path)})
        elif not path.exists():
            raise UsageError(f"no such file or folder: {given}")
        elif path.suffix != ".py":
            raise UsageError(f"{given} is not a Python file")
        else:
            named.append(path)
    plain = suites and set(suites) <= set().union(*found.values(), *map(_classes, named))
    wanted = [file for file, has in found.items() if (has & set(suites) if plain else has)]
    return list(dict.fromkeys(named + wanted))


def import_root(path: Path) -> Path:
    """Return the folder from which a file is imported: the one above its top package."""
    folder = path.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        folder = folder.parent
    return folder


def relative_file(path: Path) -> str:
    """Return a file's path from its import root, as results and listings give it."""
    return str(path.relative_to(import_root(path)))


def _prefer(root: Path, top: str) -> None:
    """Make ``top`` come from ``root``, even if another tree's package has the same name."""
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]
    loaded = sys.modules.get(top)
    origin = Path(getattr(loaded, "__file__", None) or os.devnull)
    if loaded is None or origin in (root / f"{top}.py", root / top / "__init__.py"):
        return
    if top in sys.stdlib_module_names or top == ptl.__name__:
        raise UsageError(f"{top}, in {root}, has the name of a module that PTL needs: rename it")
    for name in [name for name in sys.modules if name.partition(".")[0] == top]:
        del sys.modules[name]


@functools.cache
def load_module(path: Path) -> ModuleType:
    """Import a file under its dotted name. ``SkipTest`` passes; other errors are explained."""
    root = import_root(path)
    parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
    if any("." in part for part in parts):
        raise UsageError(f"{path} cannot be imported: a dot in its name must come before 'py'")
    _prefer(root, parts[0])
    try:
        with as_unittest():
            module = importlib.import_module(".".join(parts))
    except unittest.SkipTest:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not import:\n{describe(error).rstrip()}") from None
    if Path(module.__file__ or "") != path:
        raise UsageError(f"{path} cannot be imported: {module.__file__} has the same name")
    return module
