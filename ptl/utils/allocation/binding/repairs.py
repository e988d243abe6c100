"""What ``reconcile`` and the sweep have to report."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from ptl.utils.allocation.records import Charge, Hold, LedgerError, Unavailable


@dataclass
class Repairs:
    """What ``reconcile`` did, and in ``problems`` what it could not do."""

    charged: list[Charge] = field(default_factory=list)
    #: Runs that a hook had charged another amount than their logged usage costs.
    corrected: list[Charge] = field(default_factory=list)
    released: list[Hold] = field(default_factory=list)
    reserved: list[Hold] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@contextlib.contextmanager
def noting(repairs: Repairs, what: str) -> Iterator[None]:
    """One job's trouble doesn't stop the repair of the others."""
    try:
        yield
    except Unavailable:
        raise
    except (LedgerError, ValueError) as error:
        repairs.problems.append(f"{what}: {error}")
