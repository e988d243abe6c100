"""``PtlConfig``: a site's settings for PTL, from ``/etc/ptl.conf`` and the environment."""

import math
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ptl.lib.core.attributes import nearest
from ptl.lib.core.errors import PbsConfigError
from ptl.lib.core.truth import to_bool
from ptl.lib.hosts.base import Host
from ptl.lib.objects.base import PBSObject
from ptl.lib.shell.commands import Commands

_USUAL_FILE = "/etc/ptl.conf"
_FILE_VARIABLE = "PTL_CONF_FILE"
_LARGEST_FILE = 2**20


def _command(text: str) -> list[str]:
    if not (words := shlex.split(text)):
        raise ValueError
    return words


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def _set_sudo(words: list[str]) -> None:
    Commands.sudo_cmd = Host.sudo = words


#: For each setting: what it must be, how it is read, and what takes the value.
_SETTINGS: dict[str, tuple[str, Callable[[str], Any], Callable[[Any], None]]] = {
    "PTL_MAX_ATTEMPTS": ("a whole number above 0", _count, PBSObject.set_max_attempts),
    "PTL_ATTEMPT_INTERVAL": ("seconds, such as 0.5", _seconds, PBSObject.set_attempt_interval),
    "PTL_UPDATE_ATTRIBUTES": ("true or false", to_bool, PBSObject.set_update_attributes),
    "PTL_SUDO_CMD": ("a command", _command, _set_sudo),
    "PTL_RSH_CMD": ("a command", _command, lambda words: setattr(Commands, "rsh_cmd", words)),
    "PTL_CP_CMD": ("a command", _command, lambda words: setattr(Commands, "copy_cmd", words)),
}
#: Each name that a setting goes by, the earlier ones first.
_NAMES = {
    "PTL_EXPECT_MAX_ATTEMPTS": "PTL_MAX_ATTEMPTS",
    "PTL_EXPECT_INTERVAL": "PTL_ATTEMPT_INTERVAL",
    **{name: name for name in _SETTINGS},
}


def _refusal(words: str) -> PbsConfigError:
    return PbsConfigError(words, rv=False, rc=1, msg=[words])


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise _refusal(f"{path} is larger than the limit of 1 MiB")
        return data.decode("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
    except OSError as error:
        raise _refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _refusal(f"{path} is not UTF-8 text") from None


def _entries(path: str) -> Iterator[tuple[str, str, str]]:
    """Yield the place, name and value of each setting in a file."""
    for number, line in enumerate(_text(path).splitlines(), 1):
        place = f"{path}, line {number}"
        name, equals, value = map(str.strip, line.partition("="))
        if not line.strip() or name.startswith("#"):
            continue
        name = name.upper().removeprefix("EXPORT ").strip()
        if not equals:
            raise _refusal(f"{place}: {line.strip()!r} is not NAME=value")
        if name not in _NAMES:
            raise _refusal(f"{place}: there is no setting {name!r}{nearest(name, _SETTINGS)}")
        try:
            words = shlex.split(value, comments=True)
        except ValueError:
            raise _refusal(f"{place}: a quotation is not closed") from None
        # As in a shell's file, quotes round the whole value are no part of it.
        yield place, name, words[0] if len(words) == 1 else shlex.join(words)


class PtlConfig:
    """Reads the settings and puts them in force. Raises ``PbsConfigError``, and then sets none.

    The file is ``conf``, or ``$PTL_CONF_FILE``, or ``/etc/ptl.conf`` if there is one. A variable
    of the environment wins over its line in the file.
    """

    def __init__(self, conf: str | None = None) -> None:
        path = conf or os.environ.get(_FILE_VARIABLE)
        given = list(_entries(path or _USUAL_FILE)) if path or Path(_USUAL_FILE).exists() else []
        given += [("the environment", n, os.environ[n]) for n in _NAMES if os.environ.get(n)]
        #: The text of each setting that was given.
        self.options = {_NAMES[name]: text for _, name, text in given}
        values = {}
        for place, name, text in given:
            wanted, read, _ = _SETTINGS[_NAMES[name]]
            try:
                values[_NAMES[name]] = read(text)
            except ValueError:
                raise _refusal(f"{place}: {name} must be {wanted}, not {text!r}") from None
        for name, value in values.items():
            _SETTINGS[name][2](value)

    def export(self) -> None:
        """Hand the settings on to child processes, which may be unable to read the file."""
        os.environ.update(self.options)
        if self.options or os.environ.get(_FILE_VARIABLE):
            os.environ[_FILE_VARIABLE] = os.devnull
