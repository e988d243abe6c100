"""What one replay has done so far: its accounting logs on disk, and the rest in memory."""

import itertools
from pathlib import Path

from ptl.lib.formats.text import encode
from ptl.utils.replay.orders import News
from ptl.utils.replay.playing import Play
from ptl.utils.replay.report.run import Run


class Journal:
    """Makes ``folder/NAME/accounting`` once the cluster is ready."""

    def __init__(self, play: Play, folder: Path) -> None:
        self.play = play
        self.accounting = folder / play.scenario.name / "accounting"
        #: All the news together, but for the records.
        self.sum = News()

    def add(self, news: News) -> None:
        """Take in news."""
        so_far = self.sum
        if news.time and not so_far.time:
            self.accounting.mkdir(parents=True)
        for name, records in itertools.groupby(news.records, lambda record: record[0]):
            with open(self.accounting / name, "ab") as file:
                file.writelines(encode(line) + b"\n" for _, line in records)
        so_far.time = news.time or so_far.time
        so_far.ids |= news.ids
        so_far.refused |= news.refused
        so_far.waiting |= news.waiting
        so_far.notes += news.notes
        so_far.omissions += news.omissions
        so_far.ncpus += news.ncpus
        so_far.done += news.done
        so_far.status, so_far.detail = news.status, news.detail

    def run(self, baseline: "Journal") -> Run:
        """Return the result of a replay that began and has ended."""
        so_far, play = self.sum, self.play
        notes = [
            f"Not cloned: {each}" for each in so_far.omissions if each not in baseline.sum.omissions
        ]
        if play.cycle:
            notes.append(
                f"Scheduling cycles were at least {play.cycle} s apart, which can delay each "
                "start by as much."
            )
        return Run(
            play.scenario,
            play.workload,
            self.accounting,
            so_far.ids,
            so_far.ncpus,
            so_far.time,
            so_far.status,
            so_far.detail,
            so_far.refused,
            so_far.waiting,
            (*notes, *so_far.notes),
        )
