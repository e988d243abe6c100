"""``qstat``'s tables."""

import re

from ptl.lib.core.units import duration_seconds
from ptl.sandbox.commands.showing.render import printable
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
    if attrs["job_state"] in "QTWX":
        return "100" if attrs["job_state"] == "X" else "-- "
    attrs = {"resources_used.cput": "0"} | attrs
    if "array_state_count" in attrs:
        counts = [int(count) for count in re.findall(r"\d+", attrs["array_state_count"])]
        parts = [(counts[-1], sum(counts))]
    else:
        keys = (
            (f"resources_used.{name}", f"Resource_List.{name}") for name in ("cput", "walltime")
        )
        known = ([attrs[key] for key in pair] for pair in keys if attrs.keys() >= set(pair))
        parts = [(duration_seconds(used), duration_seconds(asked)) for used, asked in known]
    shares = [100 * part // whole for part, whole in parts if whole]
    return f"{max(shares):3} " if shares else "-- "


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
        # A name that just fits is cut all the same.
        is_full = len(attrs["Job_Name"]) == (15 if wide else 16)
        texts = (_short_id(job_id), attrs["Job_Name"] + "*" * is_full, owner)
        name = " ".join(map(_left, texts, (30, 15, 15) if wide else (17, 16, 16)))
        time = _done(attrs) if percent else attrs.get("resources_used.cput", "0")
        queue = _left(attrs["queue"], 15 if wide else 16)
        lines.append(f"{name}  {_right(time, 8)} {attrs['job_state']} {queue}")
    return lines


def _size(text: str | None) -> str:
    if not (match := re.fullmatch(r"(\d+)([kmgt]?)(p?)([bw])", text or "")):
        return "-- "
    number, power = int(match[1]), " kmgt".index(match[2] or " ")
    while number > 9999:
        number, power = -(-number // 1024), power + 1
    return f"{number}{' kmgtp?'[power]}{match[4]}"


def _widths(flags: Attrs) -> tuple[int, ...]:
    return (30, 15, 15, 15, 8, 4, 5) if "w" in flags else (15, 8, 8, 10, 6, 3, 3)


def alternative_heading(flags: Attrs) -> list[str]:
    widths = _widths(flags)
    titles = ("Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK")
    return [
        " " * (sum(widths) + 7) + "Req'd  Req'd   Elap",
        " ".join(map(str.ljust, titles, widths)) + " Memory Time  S Time",
        " ".join("-" * width for width in widths) + " ------ ----- - -----",
    ]


def _hosts(exec_host: str) -> list[str]:
    """Return an ``exec_host`` with short names, in pieces that fit a line."""
    lines = [""]
    for chunk in exec_host.split("+"):
        chunk = re.sub(r"\.[^/]*", "", chunk, count=1) + "+"
        lines += [""] * (len(lines[-1] + chunk) > 77)
        lines[-1] += chunk
    return [*lines[:-1], lines[-1][:-1]]


def alternative(rows: Rows, flags: Attrs) -> list[str]:
    """Return the rows of ``-a``, ``-i``, ``-r``, ``-u``, ``-n``, ``-s`` and ``-H``."""
    widths, lines = _widths(flags), []
    for job_id, attrs in rows.items():
        owner = attrs["Job_Owner"].partition("@")[0]
        cells = list(map(_left, (job_id, owner, attrs["queue"], attrs["Job_Name"]), widths))
        numbers = [attrs.get(key, " -- ") for key in ("session_id", "Resource_List.nodect")]
        ncpus = attrs.get("Resource_List.ncpus", "0")
        numbers.append(" -- " if ncpus == "0" else ncpus)
        cells += (
            _right(n[:w] if n == " -- " else n, w) for n, w in zip(numbers, widths[4:], strict=True)
        )
        timed = "cput" if "Resource_List.cput" in attrs else "walltime"
        memory = _size(attrs.get("Resource_List.mem"))[:5]
        asked, used = (
            attrs.get(f"{n}.{timed}", "-- ")[:5] for n in ("Resource_List", "resources_used")
        )
        line = " ".join([*cells, f"{memory:>6} {asked:>5} {attrs['job_state']} {used:>5}"])
        below = _hosts(attrs.get("exec_host", " -- ")) * ("n" in flags)
        if "1" in flags and below:
            line, below = f"{line} {''.join(below)}", []
        comment, most = attrs.get("comment", " -- "), 114 if "w" in flags else 74
        comment = printable(comment if len(comment) <= most else comment[: most - 4] + "...")
        if flags.keys() & set("1n") == {"1"}:
            line += f"    {comment}"
        else:
            below += [comment] * ("s" in flags)
        lines += [line, *(f"   {text}" for text in below)]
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
        cells += [_numbers(attrs, *_COUNTED), _cut(attrs.get("queue_type", ""), 4) or "not defined"]
        lines.append(" ".join(cells))
    return lines


def queue_limits(server: str, rows: Rows) -> list[str]:
    # PBS copies only as much of the name as would fit in a pointer.
    lines = ["", f"server: {server[:7]}", ""]
    lines.append("Queue            Memory CPU Time Walltime Node   Run   Que   Lm  State")
    lines.append("---------------- ------ -------- -------- ---- ----- ----- ----  -----")
    running = waiting = 0
    for name, attrs in rows.items():
        counts = {state: int(count) for state, count in _counts(attrs).items()}
        run, wait = counts["Running"], counts["Queued"] + counts["Held"] + counts["Waiting"]
        running, waiting = running + run, waiting + wait
        most = attrs.get("resources_max.mem")
        cput, walltime = (
            attrs.get(f"resources_max.{n}", "--   ")[:8] for n in ("cput", "walltime")
        )
        nodes = attrs.get("resources_max.nodect", "-- ")[:4]
        state = f"{'DE'[attrs.get('enabled') == 'True']} {'SR'[attrs.get('started') == 'True']}"
        lines.append(
            f"{name:16} {_size(most) if most else '--  ':>6} {cput:>8} {walltime:>8} {nodes:>4} "
            f"{run:5} {wait:5} {attrs.get('max_running', '  --')[:4]:>4}   {state}"
        )
    return [*lines, " " * 47 + "----- -----", f"{running:52} {waiting:5}"]
