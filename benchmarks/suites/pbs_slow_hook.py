"""The benchmarks of tests/performance on a server whose runjob hook takes ``-p delay=SECONDS``.

Compare a run with a delay against one without, to see a real slowdown caught.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "performance"))

import pbs_benchmarks


class TestSlowHook(pbs_benchmarks.TestBenchmarks):
    """The benchmarks, after adding the hook."""

    def setUp(self):
        super().setUp()
        body = f"import time\ntime.sleep({float(self.conf.get('delay', 0))})\n"
        self.server.create_import_hook("slow", {"event": "runjob"}, body)
