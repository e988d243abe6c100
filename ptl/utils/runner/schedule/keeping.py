"""``--keep-on-failure``: the cluster of a run's first failure becomes a lab, stopped in time."""

import threading

from ptl.utils.clusters.lab import life
from ptl.utils.clusters.lab.handle import SETTINGS, Lab
from ptl.utils.clusters.private import PrivateCluster
from ptl.utils.runner.results.model import Result
from ptl.utils.runner.schedule.bench import Bench
from ptl.utils.runner.settings import Settings

_first = threading.Lock()


def keep(bench: Bench, settings: Settings, result: Result) -> list[str]:
    """Keep the bench's cluster, if its result calls for that. Return what to tell the user."""
    if not settings.keep_on_failure or not result.status.failed:
        return []
    with _first:
        if settings.kept or not (cluster := bench.abandon()):
            return []
        try:
            name = settings.lab or ""
            if isinstance(cluster, PrivateCluster):
                made_with = {key: getattr(settings, key) or SETTINGS[key] for key in SETTINGS}
                lab = Lab.of(name, cluster, made_with)
                lab.skips = result.clock == "skip"
                life.keep(lab, cluster)
                name = lab.name
            lab = life.stop(name, result.case.id)
        finally:
            cluster.stop()
        said = f"Kept the cluster of {result.case.id} as {name}, stopped in time"
        settings.kept = [said, *life.describe(lab)]
        return settings.kept
