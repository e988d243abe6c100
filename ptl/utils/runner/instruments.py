"""``--daemon-env`` and ``--wrap``, as ``pbs_benchpress`` and ``pbs_lab`` both take them."""

import argparse
from collections.abc import Iterable
from typing import Any


def _checked(reader: str) -> Any:
    def read(text: str) -> str:
        from ptl.utils.clusters.private.build import launching

        try:
            getattr(launching, reader)(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        return text

    return read


def add_options(group: Any) -> None:
    """Add both to a group of a parser's."""
    group.add_argument(
        "--daemon-env",
        action="append",
        type=_checked("variable"),
        metavar="NAME=VALUE",
        help="give every daemon this variable",
    )
    group.add_argument(
        "--wrap",
        action="append",
        type=_checked("wrapper"),
        metavar="DAEMON=COMMAND",
        help="run server, sched, mom or comm under a command: sched='valgrind --leak-check=full'",
    )


def standing(values: Iterable[str]) -> list[str]:
    """Return, in one order, the values of either that count: the last for each name."""
    return sorted({text.partition("=")[0]: text for text in values}.values())
