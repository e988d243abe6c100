"""``-p`` text, parameter files and group files, as people type and save them."""

import codecs
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from ptl.lib.cluster import interventions
from ptl.lib.core.constants import PTL_API, PTL_CLI
from ptl.lib.core.truth import to_bool
from ptl.utils.clusters.base import ROLES
from ptl.utils.clusters.requirements import PLACEMENT_FLAGS
from ptl.utils.runner.errors import UsageError
from ptl.utils.site import reading
from ptl.utils.site.model import Site

LARGEST_FILE = 2**20

#: The keys that are true or false.
_SWITCHES = (
    *PLACEMENT_FLAGS,
    *("skip-setup", "skip-teardown", "revert-to-defaults"),
    *(f"del-{kind}" for kind in ("hooks", "queues", "scheds", "vnodes")),
    *(f"revert-{kind}" for kind in ("hooks", "queues", "resources")),
    *(f"{kind}-revert-to-defaults" for kind in ("server", "sched", "mom", "comm")),
)
_HOST_KEYS = (*ROLES, *(role[:-1] for role in ROLES))
#: The keys whose values are lists, with colons between.
_LISTS = (
    *_HOST_KEYS,
    *("nomom", "procmon", "procinfo", interventions.SWITCH),
    *(f"{kind}-users" for kind in ("test", "oper", "mgr", "data", "root", "build", "daemon")),
)
#: PTL's keys, whose letter case does not matter. Suites' own keys are left as they are.
OWN_KEYS = {
    *_LISTS,
    *_SWITCHES,
    "mode",
    "default-testcase-timeout",
    "procmon-freq",
    "clienthost",
    "no-interventions",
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


def _lines(path: str, what: str) -> list[list[str]]:
    """Return what stands between the commas of each of a file's lines, without comments."""
    lines = (_unquoted(_COMMENT.sub("", line)) for line in read_text(path, what).splitlines())
    return [[_unquoted(item) for item in split_list([line])] for line in lines]


def split_list(texts: Iterable[str]) -> list[str]:
    """Return the items of comma-separated lists."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _pair(item: str) -> tuple[str, str]:
    key, _, value = map(str.strip, item.partition("="))
    if not key:
        raise UsageError(f"the parameter {item!r} has no name")
    return key.lower() if key.lower() in OWN_KEYS else key, value


def parse_params(texts: Iterable[str]) -> dict[str, str]:
    """Return the pairs in ``-p`` texts. A bare word has an empty value, and the last pair wins."""
    return dict(map(_pair, split_list(texts)))


def _check_lists(items: list[str]) -> None:
    """Refuse a list that was written with commas, or as several pairs, and would lose members."""
    for before, item in itertools.pairwise(items):
        key, value = _pair(before)
        if key in _LISTS and "=" not in item and item.lower() not in OWN_KEYS:
            raise UsageError(
                f"{before},{item}: a list takes colons, as in {key}={value}:{item}. "
                f"If {item} is a parameter of its own, write {item}="
            )
    seen: dict[str, str] = {}
    for key, value in map(_pair, items):
        if key in _LISTS and seen.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice: for both, write {key}={seen[key]}:{value}")


def given_params(texts: Sequence[str], path: str | None = None) -> dict[str, str]:
    """Return the pairs in ``-p`` texts and a parameter file, refusing what can't be meant."""
    for text in texts:
        _check_lists(split_list([text]))
    params = parse_params(texts) | ({} if path is None else read_params(path))
    _check_values(params)
    return params


def format_params(params: Mapping[str, str]) -> str:
    """Return the ``-p`` text for these pairs."""
    return ",".join(f"{key}={value}" if value else key for key, value in params.items())


def read_params(path: str) -> dict[str, str]:
    """Return the pairs in a parameter file."""
    params: dict[str, str] = {}
    lines = _lines(path, "parameter file")
    for items in lines:
        _check_lists(items)
    for key, value in map(_pair, itertools.chain(*lines)):
        if len(key.split()) > 1:
            raise UsageError(f"the parameter file {path} has {key!r}, which is not key=value")
        if params.setdefault(key, _unquoted(value)) != _unquoted(value):
            raise UsageError(f"the parameter file {path} sets {key} to {params[key]} and {value}")
    if not params:  # going on would reset whichever cluster is the default
        raise UsageError(f"the parameter file {path} sets nothing")
    return params


def read_group(path: str) -> list[str]:
    """Return the names of suites and tests in a group file."""
    items = itertools.chain(*_lines(path, "group file"))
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


def _check_values(params: Mapping[str, str]) -> None:
    """Refuse a value that one of PTL's own keys cannot take."""
    for key in _SWITCHES:
        if key in params:
            flag_param(params, key)
    for key in _HOST_KEYS:
        if params.get(key) == "":  # as from a shell variable that is not set
            raise UsageError(f"-p {key} names no host")
    if params.get("mode", PTL_CLI) not in (PTL_CLI, PTL_API):
        raise UsageError(f"-p mode={params['mode']}: expected {PTL_CLI} or {PTL_API}")


def read_site(path: str) -> Site:
    """Return the site that ``--site`` names."""
    try:
        return reading.read_site(path)
    except ValueError as error:
        raise UsageError(f"--site: {error}") from None
