"""Whether two machines have the same PTL and the same suites."""

import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

import ptl
from ptl.utils.runner.select.loading import import_root

_PACKAGE = Path(ptl.__file__).parent


def of_file(path: str | Path) -> str:
    """Return a file's digest."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def of_ptl() -> str:
    """Return the digest of PTL's source, as it is on disk now. Its version says too little."""
    files = [path for path in _PACKAGE.rglob("*.*") if path.suffix in (".py", ".c", ".h")]
    listed = sorted((str(path.relative_to(_PACKAGE)), of_file(path)) for path in files)
    return hashlib.sha256(repr(listed).encode()).hexdigest()


def of_suites(paths: Iterable[str]) -> dict[str, str]:
    """Return the digests of loaded suites' files, and of all that was imported from their trees."""
    files = set(map(Path, paths))
    roots = set(map(import_root, files))
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        ours = name == "__main__" or file.is_relative_to(_PACKAGE)
        if not ours and file.suffix == ".py" and import_root(file) in roots:
            files.add(file)
    return {str(file): of_file(file) for file in sorted(files)}
