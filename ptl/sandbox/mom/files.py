"""A job's files and environment on its mother superior."""

import contextlib
import fnmatch
import os
import secrets
import shutil
from pathlib import Path
from typing import BinaryIO

from ptl.lib.core.chunks import parse_select
from ptl.lib.core.types import PbsTypeVariableList
from ptl.lib.formats.text import encode
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Run
from ptl.sandbox.model.world import World

_STREAMS = {"o": ("Output_Path", "OU"), "e": ("Error_Path", "ER")}


class JobFiles:
    def __init__(self, world: World, job: Job, run: Run) -> None:
        self.world, self.job, self.run = world, job, run
        self.mom = run.moms[0]
        self.home = world.layout.home(job.attrs["euser"])
        self.script = f"{self.mom.priv}/jobs/{job.id}.SC"
        self.node_file = f"{self.mom.home}/aux/{job.id}"
        self.tmp = f"{world.layout.tmp}/pbs.{job.id}"
        joined = job.attrs.get("Join_Path", "n")
        self.letters = "oe" if joined == "n" else joined[0]
        self.keep = job.attrs.get("Keep_Files", "n")

    def _mapped(self, host: str, path: str) -> str:
        for pattern, there, here in self.mom.shared_folders:
            if fnmatch.fnmatch(host, pattern) and path.startswith(there):
                path = here + path.removeprefix(there)
                break
        layout = self.world.layout
        if not layout.shape.owner and (place := layout.off_limits(path, self.job.attrs["euser"])):
            raise Unmodelled(place)
        return path

    def _destination(self, letter: str) -> str:
        key, suffix = _STREAMS[letter]
        host, _, path = self.job.attrs[key].partition(":")
        path = self._mapped(host, path) if path else host
        return f"{path}/{self.job.id}.{suffix}" if os.path.isdir(path) else path

    def stream(self, letter: str) -> str:
        """Return the file that the job's output (``o``) or errors (``e``) go to while it runs."""
        letter = letter if letter in self.letters else self.letters
        attrs = self.job.attrs
        if letter not in self.keep:
            return f"{self.mom.home}/spool/{self.job.id}.{_STREAMS[letter][1]}"
        if "d" in self.keep:
            return self._destination(letter)
        index = f".{attrs['array_index']}" if self.job.parent else ""
        return f"{self.home}/{attrs['Job_Name']}.{letter}{self.job.number}{index}"

    def open_stream(self, letter: str) -> BinaryIO:
        path = Path(self.stream(letter))
        if not path.exists():
            path.touch()
            kept = letter in self.keep and "d" not in self.keep
            path.chmod((0o644 if kept else 0o666) & ~self.umask)
        return path.open("ab")

    @property
    def umask(self) -> int:
        return int(self.job.attrs.get("umask", "77"), 8)

    def add_line(self, message: str, letter: str = "e") -> None:
        """Add a line to the job's errors, or to its output."""
        with contextlib.suppress(OSError), self.open_stream(letter) as file:
            file.write(encode(message + "\n"))

    def _chunks(self) -> list[Attrs]:
        chunks = parse_select(self.job.attrs["schedselect"])
        return [dict(chunk.resources) for chunk in chunks for _ in range(chunk.times)]

    def prepare(self) -> None:
        hosts = []
        for shares, chunk in zip(self.run.placement, self._chunks(), strict=False):
            ranks = chunk.get("mpiprocs", chunk.get("ncpus") != "0")
            hosts += [shares[0].node.mom.host + "\n"] * int(ranks)
        for mom in self.run.moms:
            Path(mom.home, "aux", self.job.id).write_text("".join(hosts))
        os.makedirs(self.tmp, exist_ok=True)
        if self.job.script:
            Path(self.script).write_bytes(self.job.script)
            os.chmod(self.script, 0o700)

    def environment(self) -> Attrs:
        job, attrs, layout = self.job, self.job.attrs, self.world.layout
        first = self._chunks()[0]
        threads = first.get("ompthreads", first.get("ncpus", "1"))
        if first.get("mpiprocs") == "0":
            raise Unmodelled("running a job whose first chunk has mpiprocs=0")
        env = self.world.environment(self.mom.host, attrs["euser"])
        env |= PbsTypeVariableList(attrs["Variable_List"])
        env |= layout.identity(self.mom.host, attrs["euser"])
        env |= {
            "PATH": layout.search_path(env["PATH"]),
            "PBS_ENVIRONMENT": "PBS_BATCH",
            "ENVIRONMENT": "BATCH",
            "PBS_JOBID": job.id,
            "PBS_JOBCOOKIE": secrets.token_hex(16).upper(),
            "SHELL": attrs.get("Shell_Path_List", "/bin/bash").partition("@")[0],
            "PBS_JOBNAME": attrs["Job_Name"],
            "PBS_JOBDIR": self.home,
            "PBS_QUEUE": attrs["queue"],
            "PBS_NODEFILE": self.node_file,
            "PBS_NODENUM": "0",
            "PBS_TASKNUM": "1",
            "PBS_MOMPORT": "15003",
            "NCPUS": threads,
            "OMP_NUM_THREADS": threads,
            "TMPDIR": self.tmp,
        }
        if job.parent:
            env |= {"PBS_ARRAY_ID": job.parent.id, "PBS_ARRAY_INDEX": attrs["array_index"]}
        if "Account_Name" in attrs:
            env["PBS_ACCOUNT"] = attrs["Account_Name"]
        return env

    def _staged(self, key: str) -> list[tuple[str, str]]:
        """Return each staged file's path on this host, and its path in storage."""
        pairs = []
        for entry in values.items(self.job.attrs.get(key, "")):
            entry = entry.replace("^array_index^", self.job.attrs.get("array_index", ""))
            here, _, there = entry.partition("@")
            host, _, there = there.partition(":")
            if "*" in entry or not self.world.layout.find_host(host):
                raise Unmodelled("staging with wildcards, or from a host outside the cluster")
            pairs.append(
                (os.path.join(self.home, here), self._mapped(host, os.path.join(self.home, there)))
            )
        return pairs

    def _copy(self, source: str, target: str) -> bool:
        try:
            if os.path.isdir(source):
                raise Unmodelled("staging a folder")
            if target != os.devnull:
                shutil.copy(source, target)
        except shutil.SameFileError:
            return True
        except OSError as error:
            message = f"Unable to copy file {source} to {target}: {error.strerror}"
            self.mom.log.write(logs.ADMIN, "Fil", self.job.id, message)
            return False
        return True

    def stage_in(self) -> bool:
        results = [self._copy(there, here) for here, there in self._staged("stagein")]
        return all(results)

    def stage_out(self, succeeded: bool) -> Attrs:
        """Deliver the output files and those to stage out; return ``Stageout_status``."""
        removed = self.job.attrs.get("Remove_Files", "") if succeeded else ""
        if not self.run.started:
            return {"Stageout_status": "1"}
        if removed and "d" in self.keep:
            raise Unmodelled("removing files that are written directly")
        moves = []
        for letter in self.letters:
            if letter in removed:
                Path(self.stream(letter)).unlink(missing_ok=True)
            elif letter not in self.keep and os.path.exists(self.stream(letter)):
                moves.append((self.stream(letter), self._destination(letter)))
        moves += self._staged("stageout")
        copied: list[bool] = []
        for source, target in moves:  # PBS gives up at the first that fails.
            copied.append(all(copied) and self._copy(source, target))
        if moves:
            staged = f"Staged {sum(copied)}/{len(copied)} items out over 0:00:00"
            self.mom.log.write(logs.DEBUG, "Job", self.job.id, "copy file request received")
            self.mom.log.write(logs.DEBUG2, "Job", self.job.id, staged)
        for (source, target), done in zip(moves, copied, strict=True):
            if done:
                self._remove_copy(source, target)
            elif source.startswith(self.mom.home):
                shutil.move(source, f"{self.mom.home}/undelivered/{os.path.basename(source)}")
        return {"Stageout_status": str(int(all(copied)))} if moves or "d" in self.keep else {}

    @staticmethod
    def _remove_copy(copy: str, original: str) -> None:
        """Delete one of two copies. Hosts share their files here, so they may be one file."""
        with contextlib.suppress(OSError):
            if not os.path.samefile(copy, original):
                os.unlink(copy)

    def clean(self) -> None:
        with contextlib.suppress(Unmodelled):  # That was reported at the start.
            for here, there in self._staged("stagein"):
                self._remove_copy(here, there)
        Path(self.script).unlink(missing_ok=True)
        for mom in self.run.moms:
            Path(mom.home, "aux", self.job.id).unlink(missing_ok=True)
        shutil.rmtree(self.tmp, ignore_errors=True)
