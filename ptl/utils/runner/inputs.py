"""``-p`` text, parameter files and group files, as people type and save them."""

import codecs
import re
from collections.abc import Iterable, Mapping

from ptl.lib.core.constants import PTL_API, PTL_CLI
from ptl.lib.core.truth import to_bool
from ptl.utils.clusters.base import ROLES
from ptl.utils.clusters.requirements import PLACEMENT_FLAGS
from ptl.utils.runner.errors import UsageError

LARGEST_FILE = 2**20

#: The keys that are true or false.
_SWITCHES = (
    *PLACEMENT_FLAGS,
    *("skip-setup", "skip-teardown", "revert-to-defaults"),
    *(f"del-{kind}" for kind in ("hooks", "queues", "scheds", "vnodes")),
    *(f"revert-{kind}" for kind in ("hooks", "queues", "resources")),
    *(f"{kind}-revert-to-defaults" for kind in ("server", "sched", "mom", "comm")),
)
#: Keys whose letter case does not matter. Suites' own keys are left as they are.
_OWN_KEYS = {
    *ROLES,
    *(role[:-1] for role in ROLES),
    *_SWITCHES,
    *("nomom", "mode", "default-testcase-timeout"),
}
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r"""(["'])([^"']*)\1|[\u201c\u2018]([^"']*)[\u201d\u2019]""")


def read_text(path: str, what: str) -> str:
    """Return a small text file: UTF-8, or UTF-16 with a byte order mark."""
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > LARGEST_FILE:
        raise UsageError(f"the {what} {path} is larger than the limit of 1 MiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"the {what} {path} is not UTF-8 text, at byte {error.start}") from None
    if "\0" in text:
        raise UsageError(f"the {what} {path} is not UTF-8 text: it holds NUL bytes")
    return text


def _unquoted(text: str) -> str:
    quoted = _QUOTED.fullmatch(text.strip())
    return (quoted[2] or quoted[3] or "").strip() if quoted else text.strip()


def _items(path: str, what: str) -> list[str]:
    """Return what stands between a file's commas and line ends, without comments."""
    lines = (_unquoted(_COMMENT.sub("", line)) for line in read_text(path, what).splitlines())
    return [_unquoted(item) for item in split_list(lines)]


def split_list(texts: Iterable[str]) -> list[str]:
    """Return the items of comma-separated lists."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _pair(item: str) -> tuple[str, str]:
    key, _, value = map(str.strip, item.partition("="))
    if not key:
        raise UsageError(f"the parameter {item!r} has no name")
    return key.lower() if key.lower() in _OWN_KEYS else key, value


def parse_params(texts: Iterable[str]) -> dict[str, str]:
    """Return the pairs in ``-p`` texts. A bare word has an empty value, and the last pair wins."""
    return dict(map(_pair, split_list(texts)))


def format_params(params: Mapping[str, str]) -> str:
    """Return the ``-p`` text for these pairs."""
    return ",".join(f"{key}={value}" if value else key for key, value in params.items())


def read_params(path: str) -> dict[str, str]:
    """Return the pairs in a parameter file."""
    params: dict[str, str] = {}
    for key, value in map(_pair, _items(path, "parameter file")):
        if len(key.split()) > 1:
            raise UsageError(f"the parameter file {path} has {key!r}, which is not key=value")
        if params.setdefault(key, _unquoted(value)) != _unquoted(value):
            raise UsageError(f"the parameter file {path} sets {key} to {params[key]} and {value}")
    if not params:  # going on would reset whichever cluster is the default
        raise UsageError(f"the parameter file {path} sets nothing")
    return params


def read_group(path: str) -> list[str]:
    """Return the names of suites and tests in a group file."""
    items = _items(path, "group file")
    names = [name for item in items for name in re.split(r"[\s;]+", item) if name]
    if not names:
        raise UsageError(f"the group file {path} names no suite")
    return names


def flag_param(params: Mapping[str, str], key: str) -> bool:
    """Return a ``-p`` key that is true or false; a bare word is true."""
    try:
        return to_bool(params[key] or "true")
    except ValueError as error:
        raise UsageError(f"-p {key}: {error}") from None


def check_params(params: Mapping[str, str]) -> None:
    """Refuse a value that one of PTL's own keys cannot take."""
    for key in _SWITCHES:
        if key in params:
            flag_param(params, key)
    if params.get("mode", PTL_CLI) not in (PTL_CLI, PTL_API):
        raise UsageError(f"-p mode={params['mode']}: expected {PTL_CLI} or {PTL_API}")
