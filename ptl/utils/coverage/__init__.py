"""The coverage of PBS's C: adding up counts, lcov's reports, and which test reaches which file."""


class CoverageError(Exception):
    """The message names the cause."""
