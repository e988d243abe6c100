"""The two classes of upstream's runner that suites use, over this runner's parts."""

import getpass
import socket
from typing import Any

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.truth import to_bool
from ptl.utils.clusters import providers
from ptl.utils.clusters.requirements import PLACEMENT_FLAGS, REQUIREMENTS_INFO
from ptl.utils.runner.inputs import parse_params
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status


class PTLTestRunner:
    """Reads the ``-p`` text in ``param`` as ``pbs_benchpress`` does."""

    def __init__(self) -> None:
        self.param: str | None = None

    def __get_param_dictionary(self) -> dict[str, Any]:
        """Return the placement flags, and each role's hosts: those named, or this machine."""
        params = parse_params([self.param or ""])
        here = {short_name(socket.gethostname())}
        return {role: hosts or here for role, hosts in providers.named_hosts(params).items()} | {
            key: to_bool(params[key] or "true") if key in params else REQUIREMENTS_INFO[key]
            for key in PLACEMENT_FLAGS
        }


class PTLJsonData:
    """Builds the content of a results file, a test at a time."""

    def __init__(self, command: str) -> None:
        self.command = command
        #: The round of ``--repeat-count`` that the next tests belong to.
        self.cur_repeat_count = 1

    def get_json(
        self, data: dict[str, Any], prev_data: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return ``prev_data``, or new results, with the test that ``data`` describes added."""
        start = data["start_time"].timestamp()
        if prev_data:
            run = results_file.from_json(prev_data)
        else:
            run = Run(self.command, getpass.getuser(), start=start)
            run.params = parse_params([data["testparam"] or ""])
        run.product_version = data["pbs_version"]
        run.machines = run.machines | data["machinfo"]
        run.additional_data = run.additional_data | data.get("additional_data", {})
        run.end = data["end_time"].timestamp()
        case = Case(
            data["suite"],
            data["testcase"],
            module=data["module"],
            file=data["file"],
            doc=data["testdoc"] or "",
            suite_doc=data["suitedoc"] or "",
            tags=data.get("tags", []),
            requirements=data["requirements"],
        )
        result = Result(case, Status(data["status"]), str(data["status_data"]), start)
        result.seconds = data["duration"].total_seconds()
        result.repetition = self.cur_repeat_count
        result.measurements = data.get("measurements", [])
        run.results.append(result)
        return results_file.to_json(run)
