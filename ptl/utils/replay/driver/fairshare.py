"""Making fairshare accrue and decay as it did at the site."""

import re
import struct
from pathlib import Path

from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.config.sched_config import format_sched_config, parse_sched_config
from ptl.lib.formats.text import decode, encode
from ptl.utils.replay.driver.records import ASKED, BUSY, FOREVER_SECONDS

#: How a ``usage`` file begins: a tag, a version, and the time of the last decay.
_USAGE = struct.Struct("9sdq")
_TAG, _VERSION = b"PBS_MAG!", 2
_DEFAULTS = {"fairshare_usage_res": "cput", "fairshare_decay_time": "24:00:00"}
#: The walltime that a real MoM has reported. It polls 10 s after a job's start, and then at gaps
#: that grow by 6 s: at 3n² + 7n seconds. From 1216 s on they are two minutes, which matters little.
_POLLED = "(walltime if walltime>1216 else ((((49+12*walltime)**.5-1)//6*6+1)**2-49)/12)"
#: The scheduler works out the formula for a running job's use. It also does for the request of a
#: job that it starts or plans, which counts for the rest of that cycle and must be as the user's.
_MEANS = {
    "cput": f"(cput if {ASKED} else {_POLLED}*({BUSY} or ncpus))",
    "walltime": f"(walltime%{FOREVER_SECONDS} if {ASKED} else {_POLLED})",
}
_TRUE = re.compile(r"\b(?:true|yes|on|1)\b", re.IGNORECASE)


def last_decay(usage: bytes) -> int | None:
    """Return when the usage in a file last decayed, if it says."""
    if len(usage) < _USAGE.size or not usage.startswith(_TAG):
        return None
    _, version, decayed = _USAGE.unpack_from(usage)
    return decayed if version == _VERSION and decayed else None


class Fairshare:
    """One scheduler's files. It reads the changes when it is next reconfigured."""

    def __init__(self, folder: Path, formula: str) -> None:
        self._folder = folder
        self._text = decode((folder / "sched_config").read_bytes())
        self._config = parse_sched_config(self._text)
        #: Whether jobs' use bears on their order.
        self.matters = bool(_TRUE.search(str(self._config.get("fair_share")))) or "fair" in formula

    def _setting(self, name: str) -> str:
        value = self._config.get(name, _DEFAULTS[name])
        return (value if isinstance(value, str) else value[-1]).strip("\"'")

    def adapt_formula(self) -> bool:
        """Have mock jobs cost what real ones would; return whether ``cput`` is counted."""
        usage = self._setting("fairshare_usage_res")
        counted = re.sub(r"\w+", lambda word: _MEANS.get(word[0], word[0]), usage)
        config = {**self._config, "fairshare_usage_res": f'"{counted}"'}
        (self._folder / "sched_config").write_bytes(encode(format_sched_config(config, self._text)))
        return BUSY in counted

    def begin_at(self, start: int, decayed: int | None) -> None:
        """Keep the usage whole until ``start``, and then decay it in step with the site's."""
        try:
            period = duration_seconds(self._setting("fairshare_decay_time")) or 1
        except ValueError:
            return  # The scheduler has complained of it.
        path = self._folder / "usage"
        entities = path.read_bytes()[_USAGE.size :] if path.exists() else b""
        last = start - (start - (decayed or start)) % period
        path.write_bytes(_USAGE.pack(_TAG, _VERSION, last) + entities)
