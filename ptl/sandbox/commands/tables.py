"""``qstat``'s tables."""

import re

from ptl.sandbox.model.objects import Attrs

Rows = dict[str, Attrs]

_COUNTED = ("Queued", "Running", "Held", "Waiting", "Transit", "Exiting")


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "*"


def _left(text: str, width: int) -> str:
    return _cut(text, width).ljust(width)


def _right(text: str, width: int) -> str:
    return _cut(text, width).rjust(width)


def _short_id(job_id: str) -> str:
    return ".".join(job_id.split(".")[:2])


def _done(attrs: Attrs) -> str:
    if "array_state_count" not in attrs:
        return "100" if attrs["job_state"] == "X" else "-- "
    counts = [int(count) for count in re.findall(r"\d+", attrs["array_state_count"])]
    return f"{100 * counts[-1] // sum(counts) if sum(counts) else 100:3} "


def jobs(rows: Rows, *, wide: bool, percent: bool) -> list[str]:
    used = " % done " if percent else "Time Use"
    if wide:
        lines = [f"{'Job id':31}{'Name':16}{'User':17}{used} S Queue"]
        lines.append(f"{'-' * 29}  {'-' * 15} {'-' * 15}  -------- - {'-' * 15}")
    else:
        lines = [f"{'Job id':18}{'Name':17}{'User':18}{used} S Queue"]
        lines.append(f"{'-' * 16}  {'-' * 16} {'-' * 16}  -------- - -----")
    for job_id, attrs in rows.items():
        owner = attrs["Job_Owner"].partition("@")[0]
        texts = (_short_id(job_id), attrs["Job_Name"], owner)
        name = " ".join(map(_left, texts, (30, 15, 15) if wide else (17, 16, 16)))
        time = _done(attrs) if percent else attrs.get("resources_used.cput", "0")
        queue = _left(attrs["queue"], 15 if wide else 16)
        lines.append(f"{name}  {_right(time, 8)} {attrs['job_state']} {queue}")
    return lines


def _size(text: str | None) -> str:
    if not (match := re.fullmatch(r"(\d+)([kmgtp]?)[bw]", text or "")):
        return "-- "
    number, power = int(match[1]), " kmgtp".index(match[2] or " ")
    while number > 9999:
        number, power = -(-number // 1024), power + 1
    return f"{number}{' kmgtp?'[power]}b"


def _minutes(text: str | None) -> str:
    return text[:5] if text else "-- "


def alternative(server: str, rows: Rows, flags: Attrs) -> list[str]:
    """Return the table of ``-a``, ``-i``, ``-r``, ``-u``, ``-n``, ``-s`` and ``-H``."""
    widths = (30, 15, 15, 15, 8, 4, 5) if "w" in flags else (15, 8, 8, 10, 6, 3, 3)
    titles = ("Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK")
    lines = ["", f"{server}: ", " " * (sum(widths) + 7) + "Req'd  Req'd   Elap"]
    lines.append(" ".join(map(str.ljust, titles, widths)) + " Memory Time  S Time")
    lines.append(" ".join("-" * width for width in widths) + " ------ ----- - -----")
    for job_id, attrs in rows.items():
        owner = attrs["Job_Owner"].partition("@")[0]
        cells = list(map(_left, (job_id, owner, attrs["queue"], attrs["Job_Name"]), widths))
        keys = ("session_id", "Resource_List.nodect", "Resource_List.ncpus")
        cells += map(_right, (attrs.get(key, "-- ") for key in keys), widths[4:])
        timed = "cput" if "Resource_List.cput" in attrs else "walltime"
        memory = _size(attrs.get("Resource_List.mem"))
        asked, used = (
            _minutes(attrs.get(f"{n}.{timed}")) for n in ("Resource_List", "resources_used")
        )
        memory = memory[:5] if len(memory) > 5 else memory
        line = " ".join([*cells, f"{memory:>6} {asked:>5} {attrs['job_state']} {used:>5}"])
        for letter, key in (("n", "exec_host"), ("s", "comment")):
            if letter in flags:
                line += (" " if "1" in flags else "\n   ") + attrs.get(key, " -- ")
        lines.append(line)
    return lines


def _counts(attrs: Attrs) -> Attrs:
    return dict(word.split(":") for word in attrs["state_count"].split())


def _numbers(attrs: Attrs, *keys: str) -> str:
    known = attrs | _counts(attrs)
    return " ".join(_right(known.get(key, "0"), 5) for key in keys)


def servers(rows: Rows) -> list[str]:
    lines = ["Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext Status"]
    lines.append("-" * 16 + " -----" * 8 + " " + "-" * 11)
    for name, attrs in rows.items():
        numbers = _numbers(attrs, "max_running", "total_jobs", *_COUNTED)
        lines.append(f"{_left(name, 16)} {numbers} {attrs['server_state']:10}")
    return lines


def queues(rows: Rows) -> list[str]:
    lines = ["Queue              Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type"]
    lines.append("-" * 16 + " ----- ----- --- ---" + " -----" * 6 + " ----")
    for name, attrs in rows.items():
        switches = ("yes" if attrs.get(key) == "True" else " no" for key in ("enabled", "started"))
        cells = [_left(name, 16), _numbers(attrs, "max_running", "total_jobs"), *switches]
        cells += [_numbers(attrs, *_COUNTED), _left(attrs.get("queue_type", "not defined"), 4)]
        lines.append(" ".join(cells))
    return lines


def queue_limits(server: str, rows: Rows) -> list[str]:
    lines = ["", f"server: {server}", ""]
    lines.append("Queue            Memory CPU Time Walltime Node   Run   Que   Lm  State")
    lines.append("---------------- ------ -------- -------- ---- ----- ----- ----  -----")
    running = waiting = 0
    for name, attrs in rows.items():
        counts = {state: int(count) for state, count in _counts(attrs).items()}
        run, wait = counts["Running"], counts["Queued"] + counts["Held"] + counts["Waiting"]
        running, waiting = running + run, waiting + wait
        most = attrs.get("resources_max.mem")
        cput, walltime = (attrs.get(f"resources_max.{n}", "   --   ") for n in ("cput", "walltime"))
        nodes = attrs.get("resources_max.nodect", "-- ")
        state = f"{'DE'[attrs.get('enabled') == 'True']} {'SR'[attrs.get('started') == 'True']}"
        lines.append(
            f"{name:16} {_size(most) if most else '--  ':>6} {cput:>8} {walltime:>8} {nodes:>4} "
            f"{run:5} {wait:5} {attrs.get('max_running', '--'):>4}   {state}"
        )
    return [*lines, " " * 47 + "----- -----", f"{running:52} {waiting:5}"]
