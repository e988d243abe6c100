"""In a worker that pytest drives: importing a suite so that a plain ``assert`` shows its values."""

import functools
import os
import re
from pathlib import Path
from types import ModuleType

import pytest

from ptl.utils.runner.select.loading import load_module


class _Importer:
    """A plugin that imports one file in place of pytest's collecting."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def pytest_collection(self) -> bool:
        load_module(self._path)
        return True


@functools.cache
def load_rewritten(path: Path) -> ModuleType:
    """Do as ``load_module``, inside a session of pytest's that has no configuration or plugin."""
    if re.search(rb"\bassert\b", path.read_bytes()):
        args = ["-c", os.devnull, "--rootdir", str(path.parent), "--noconftest", "-s", "-qq"]
        args += ["-p", "no:cacheprovider", "-p", "no:warnings", "-o", f"python_files={path.name}"]
        bare = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
        before = {name: os.environ.get(name) for name in bare}
        os.environ.update(bare)
        try:
            pytest.main(args, plugins=[_Importer(path)])
        finally:
            # Only these are put back: the import may have set others.
            for name, value in before.items():
                os.environ.pop(name) if value is None else os.environ.update({name: value})
    return load_module(path)
