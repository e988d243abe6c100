"""The environment that a suite gives ``qsub``."""

from collections.abc import Mapping

from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import Host

_EXPORT = 'eval "$1() $2" && export -f "$1" && exec env -0'


def exported(host: Host, env: Mapping[str, str]) -> dict[str, str]:
    """Return ``env``, with each shell function (``{"f()": "{ date; }"}``) as bash exports it."""
    variables = {name: value for name, value in env.items() if not name.endswith("()")}
    for function in [name.removesuffix("()") for name in env if name not in variables]:
        result = host.run(["bash", "-c", _EXPORT, "bash", function, env[f"{function}()"]])
        if result.rc:
            raise PbsSubmitError(rc=result.rc, msg=result.err)
        pairs = (entry.partition("=") for entry in decode(result.stdout).split("\0"))
        variables |= {
            name: value for name, _, value in pairs if name.rstrip("%()") == f"BASH_FUNC_{function}"
        }
    return variables
