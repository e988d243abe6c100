"""What ``--lab`` and ``--keep-on-failure`` mean for a run's other settings."""

from collections.abc import Mapping
from typing import Any

from ptl.utils.clusters.lab import records
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.instruments import standing


def implied(settings: Mapping[str, Any], names_hosts: bool) -> dict[str, Any]:
    """Return the settings that these flags imply. Refuse those that can't go with them."""
    name = settings["lab"]
    if name is None and not settings["keep_on_failure"]:
        return {}
    flag = "--keep-on-failure" if name is None else "--lab"
    if settings["cluster"] not in ("", "private"):
        raise UsageError(f"{flag} is for --cluster private, not {settings['cluster']}")
    if settings["dask"]:
        raise UsageError(f"{flag} is for a cluster on this machine, so it cannot go with --dask")
    if name is None:
        if names_hosts and not settings["cluster"]:
            raise UsageError(f"{flag} needs --cluster private, to make the hosts that -p names")
        return {"cluster": "private"}
    made_with = records.find(name).settings
    clashes = {
        "-j: each test resets its cluster": settings["jobs"] > 1,
        "--clock skip: a lab has the real clock": settings["clock"] == "skip",
        "hosts in -p: a lab has its own": names_hosts,
    }
    for key, value in made_with.items():
        given = settings[key]
        same = standing(given) == standing(value) if isinstance(given, list) else given == value
        differs = given and not same
        clashes[f"--{key.replace('_', '-')}: the lab was started otherwise"] = differs
    for clash in filter(clashes.get, clashes):
        raise UsageError(f"--lab {name} cannot go with {clash}")
    return made_with | {"cluster": "private", "jobs": 1}


def roles(name: str) -> dict[str, str]:
    """Return a lab's hosts in each role."""
    return records.find(name).topology.params()
