"""Reading files of any number and size out of a host, as root, a piece at a time."""

import errno
from collections.abc import Iterator, Mapping

from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.hosts.partial import reading_logs

PIECE = 8 * 2**20
# With no separators, all that the shell does to an unquoted word is to match it against files.
_FIND = r"""shopt -s nullglob globstar; IFS=; cd "$2"
for path in $1; do
    [[ $path == /* ]] || path=$2/$path
    find -H "$path" -type f -printf '%s %p\0'
done"""


def find(host: Host, glob: str, folder: str) -> dict[str, int]:
    """Return the size of each file that a glob matches, or that is in a folder that does.

    A relative glob starts at ``folder``. ``**`` stands for any number of folders.
    """
    with reading_logs(host):
        found = host.run(["bash", "-c", _FIND, "bash", glob, folder], user=ROOT)
    rows = (row.partition(" ") for row in decode(found.stdout).split("\0"))
    return {path: int(size) for size, _, path in rows if path}


def pieces(host: Host, sizes: Mapping[str, int]) -> Iterator[tuple[str, int, bytes]]:
    """Yield the content of these files: each piece with its file's path, and its offset there."""
    batches: list[list[str]] = [[]]
    held = 0
    for path, size in sizes.items():
        if size > PIECE:
            for offset in range(0, size, PIECE):
                yield path, offset, _piece(host, path, offset)
        elif (held := held + size) > PIECE:
            batches.append([path])
            held = size
        else:
            batches[-1].append(path)
    for batch in filter(None, batches):
        with reading_logs(host):
            files = host.read_files(batch, user=ROOT)
        yield from ((path, 0, file.data) for path, file in files.items())


def _piece(host: Host, path: str, offset: int) -> bytes:
    part = [f"skip={offset}", f"count={PIECE}", "iflag=skip_bytes,count_bytes"]
    with reading_logs(host):
        result = host.run(["dd", f"if={path}", "bs=1M", *part], user=ROOT)
    if result.rc:
        raise OSError(errno.EIO, f"{host.name}: {''.join(result.err[:1])}")
    return result.stdout
