"""Hooks, as ``print hook`` gives them and as the server keeps them."""

import base64
import re
from collections import defaultdict
from collections.abc import Mapping

from ptl.lib.cluster.client.connection import CONFIG, SCRIPT
from ptl.lib.core import constants as c
from ptl.lib.core.snapshots import QMGR_PH_PATH
from ptl.lib.formats.text import decode, encode
from ptl.utils.snapshot.folder import Folder
from ptl.utils.snapshot.obfuscation import listings
from ptl.utils.snapshot.obfuscation.scripts import rewrite_hook
from ptl.utils.snapshot.obfuscation.values import Unsafe, Values
from ptl.utils.snapshot.obfuscation.vocabulary import STOCK_HOOKS

_FOLDER = "server_priv/hooks"
#: The paths of the files that ``write_hooks`` takes.
HOOK_FILES = re.compile(rf"{_FOLDER}/([^/]+)\.(HK|PY|CF)|{re.escape(QMGR_PH_PATH)}")
#: ``qmgr`` encodes so many bytes on each line, with padding of their own.
_PIECE = 512
_IMPORT = re.compile(r"^import hook (\S+) (\S+) base64 -\n((?:[A-Za-z0-9+/=]+(?:\n|$))*)", re.M)


def _contents(
    values: Values, out: Folder, name: str, given: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return those of a hook's two files that it has, and that can be made safe."""
    if name in STOCK_HOOKS:
        out.leave_out(f"{_FOLDER}/ (PBS's own scripts and configurations)", "each PBS has its own")
        return {}
    try:
        made = rewrite_hook(values, given.get(SCRIPT, b""), given.get(CONFIG, b""))
    except (Unsafe, RecursionError) as why:
        out.leave_out(f"hook {values.names.label(name)}'s script and configuration", str(why))
        return {}
    return {kind: data for kind, data in zip((SCRIPT, CONFIG), made, strict=True) if data}


def _printed(values: Values, out: Folder, text: str) -> str:
    given: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name, kind, encoded in _IMPORT.findall(text):
        given[name][kind] = b"".join(map(base64.b64decode, encoded.split()))
    made = ""
    for section in re.split(r"^(?=create hook )", text, flags=re.MULTILINE)[1:]:
        name = section.split()[2]
        made += listings.directives(values, section)
        for kind, data in _contents(values, out, name, given[name]).items():
            made += f"import hook {values.names.label(name)} {kind} base64 -\n"
            pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
            made += "".join(f"{decode(base64.b64encode(piece))}\n" for piece in pieces) + "\n"
    return made


def _definition(values: Values, text: str) -> str:
    made = ""
    for name, _, value in (line.partition("=") for line in text.splitlines() if line):
        if name == "hook_name":
            made += f"{name}={values.names.label(value)}\n"
        elif pair := listings.attribute(values, c.HOOK, name, value):
            made += "{}={}\n".format(*pair)
    return made


def write_hooks(values: Values, out: Folder, files: Mapping[str, bytes]) -> None:
    """Write what is safe of these files, which are by their paths in a snapshot."""
    kept: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, data in files.items():
        found = HOOK_FILES.fullmatch(path)
        assert found
        name, suffix = found.groups()
        if path == QMGR_PH_PATH:
            try:
                out.write(path, encode(_printed(values, out, decode(data).replace("\r\n", "\n"))))
            except (ValueError, IndexError):
                out.leave_out(path, "it can't be read")
        elif suffix == "HK":
            definition = encode(_definition(values, decode(data)))
            out.write(f"{_FOLDER}/{values.names.label(name)}.HK", definition)
        else:
            kept[name][SCRIPT if suffix == "PY" else CONFIG] = data
    for name, given in kept.items():
        for kind, data in _contents(values, out, name, given).items():
            suffix = "PY" if kind == SCRIPT else "CF"
            out.write(f"{_FOLDER}/{values.names.label(name)}.{suffix}", data)
