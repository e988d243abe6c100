"""The allocation ledger's API."""

from ptl.utils.allocation.install import hook_script, install_hooks, remove_hooks
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage
from ptl.utils.allocation.reconcile import Repairs, reconcile
from ptl.utils.allocation.records import (
    Account,
    Charge,
    Entry,
    Hold,
    InsufficientFunds,
    LedgerError,
    Statement,
)

__all__ = [
    "Account",
    "Charge",
    "Entry",
    "Hold",
    "InsufficientFunds",
    "Ledger",
    "LedgerError",
    "Repairs",
    "Statement",
    "Usage",
    "hook_script",
    "install_hooks",
    "reconcile",
    "remove_hooks",
]
