import time

import pytest

from ptl.utils.replay.workload.reading import read_workload

#: 6 May 2024, 10:00 UTC.
T0 = 1714989600


class Log:
    """Writes accounting records. Times are seconds after ``t0``."""

    def __init__(self, path):
        self.path, self.lines, self.t0, self.offset = path, [], T0, lambda when: 0

    def record(self, when, kind, name, **fields):
        for key in ("ctime", "qtime", "etime", "start", "end"):
            if key in fields:
                fields[key] = 0 if fields[key] is None else self.t0 + fields[key]
        asked = {f"Resource_List.{key}": text for key, text in fields.pop("asks", {}).items()}
        text = " ".join(
            f"{k}={v}" for k, v in (fields | asked | fields.pop("more", {})).items() if k != "more"
        )
        local = self.t0 + when + self.offset(self.t0 + when)
        stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(local))
        self.lines.append((when, f"{stamp};{kind};{name}.srv;{text}\n"))

    def job(self, name, arrival, start=None, end=None, *, ncpus=1, on=None, asks=None, **more):
        """Write a job's Q, and its S and E if it has those times. ``more`` goes in all."""
        asks = asks or {"select": f"1:ncpus={ncpus}", "ncpus": ncpus, "walltime": "00:10:00"}
        queued = {key: more.pop(key) for key in ("depend", "array_indices") if key in more}
        fields = {"user": "ann", "group": "g", "queue": "q", "ctime": arrival, "qtime": arrival}
        fields |= {"etime": arrival, "asks": asks, **more}
        if "[" not in name or "[]" in name:
            self.record(arrival, "Q", name, **fields, **queued)
        if start is not None:
            fields |= {"start": start, "exec_host": "n1/0"}
            fields["exec_vnode"] = on or f"(n1:ncpus={ncpus})"
            self.record(start, "S", name, **fields)
        if end is not None:
            self.record(end, "E", name, **fields, end=end, Exit_status=0)

    def write(self, kinds=None):
        lines = (line for _, line in sorted(self.lines, key=lambda pair: pair[0]))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("".join(line for line in lines if not kinds or line[20] in kinds))
        return str(self.path)

    def read(self, *period, kinds=None):
        return read_workload([self.write(kinds)], *period)


@pytest.fixture
def logs(tmp_path):
    """Return a maker of logs, each in a folder of its own."""
    return lambda folder: Log(tmp_path / folder / "20240506")


@pytest.fixture
def log(logs):
    return logs("real")
