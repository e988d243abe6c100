"""Under ``--against``: how the new build's results differ from the old one's."""

from pathlib import Path

from ptl.utils.analysis.commands.results import write_sheet
from ptl.utils.analysis.commands.shared import directions, gate
from ptl.utils.analysis.comparing.compare import Comparison, compare
from ptl.utils.analysis.comparing.results import read_results
from ptl.utils.analysis.presenting.comparison_text import lines
from ptl.utils.analysis.presenting.pages import write_comparison_page
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.results import results_file
from ptl.utils.runner.settings import Settings


def files(settings: Settings) -> list[Path]:
    """Return the old build's results, and the comparison's page and CSV file."""
    path = settings.results_path
    endings = ("old.json", "comparison.html", "comparison.csv")
    return [path.with_name(f"{path.stem}_{ending}") for ending in endings]


def read(settings: Settings) -> Comparison:
    """Compare the two builds' results files, as ``pbs_compare_results`` would."""
    try:
        old, new = (read_results(str(path)) for path in (files(settings)[0], settings.results_path))
        better = directions(settings.higher_is_better, settings.lower_is_better)
        return compare(old, new, better, settings.measure)
    except AnalysisError as error:
        raise UsageError(str(error)) from None


def report(settings: Settings, display: Display) -> int:
    """Show and write the comparison, and return the status of ``--fail-on-regression``."""
    old, page, sheet = map(str, files(settings))
    if not results_file.load(Path(old)).results:  # The run ended before that build's turn.
        return Exit.OK
    comparison = read(settings)
    display.say("\n".join(["", *lines(comparison), ""]))
    try:
        write_sheet(sheet, [comparison])
        write_comparison_page(page, [comparison])
        display.say(f"Comparison: {page}, {sheet}")
        least = settings.fail_on_regression
        if least is None or settings.bisect or comparison.new.incomplete:
            return Exit.OK
        return gate([comparison], least)
    except AnalysisError as error:
        raise UsageError(str(error)) from None
