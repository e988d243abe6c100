"""The reports that a run can write besides its JSON results. Each only reads a ``Run``."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports.outputs import check_writable
from ptl.utils.runner.results.model import Run
from ptl.utils.runner.settings import RESULTS_STEM, Settings

#: For each ``--db-type`` but json: its module, imported only when used, and its file's suffix.
DB_TYPES = {"html": ("page", ".html"), "file": ("plain", ".txt"), "sqlite": ("database", ".db")}
#: The one ``--db-type`` that is no file.
PGSQL = "pgsql"


def _postgres() -> ModuleType:
    return importlib.import_module(f"{__name__}.postgres")


def _wanted(settings: Settings) -> Iterator[tuple[str, ModuleType, Path]]:
    """Yield each report's flag, module and file."""
    if settings.db_type in DB_TYPES:
        module, suffix = DB_TYPES[settings.db_type]
        share = settings.results_path.stem.removeprefix(RESULTS_STEM)
        path = Path(settings.db_name or f"{RESULTS_STEM}{share}{suffix}")
        yield "--db-name", importlib.import_module(f"{__name__}.{module}"), path
    if settings.junit_xml:
        yield "--junit-xml", importlib.import_module(f"{__name__}.junit"), Path(settings.junit_xml)


def check(settings: Settings) -> None:
    """Before any test runs, refuse a report that could not be written afterwards."""
    taken = {settings.results_path.resolve(): "the JSON results"}
    if settings.log_file:
        taken[Path(settings.log_file).resolve()] = "-o"
    for flag, module, path in _wanted(settings):
        check_writable(path, flag)
        if (other := taken.setdefault(path.resolve(), flag)) != flag:
            raise UsageError(f"{flag}: {path} is also the file of {other}")
        if hasattr(module, "check"):
            module.check(path)
    if settings.db_type == PGSQL:
        _postgres().check(settings)
    elif settings.db_access:
        raise UsageError("--db-access is for --db-type pgsql")


def write(run: Run, settings: Settings) -> list[Path | str]:
    """Write the reports that the settings ask for, and return where they are."""
    written: list[Path | str] = []
    for _, module, path in _wanted(settings):
        module.write(run, path)
        written.append(path)
    if settings.db_type == PGSQL:
        written.append(_postgres().write(run, settings))
    return written


def supersede(run: Run, settings: Settings) -> None:
    """Replace the reports of an earlier run with those of one that has not ended well.

    A history is left, since it doesn't speak for this run.
    """
    for flag, module, path in _wanted(settings):
        if path.is_file() and not (flag == "--db-name" and settings.db_type == "sqlite"):
            with contextlib.suppress(UsageError):  # the run has an error to give, or will have
                module.write(run, path)
