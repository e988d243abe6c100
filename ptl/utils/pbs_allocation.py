"""The allocation ledger's API."""

from ptl.utils.allocation.backups import backup, restore
from ptl.utils.allocation.binding.install import install_hooks, remove_hooks
from ptl.utils.allocation.binding.reconcile import reconcile
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.script import hook_script
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage
from ptl.utils.allocation.records import (
    Account,
    Charge,
    Entry,
    Hold,
    InsufficientFunds,
    LedgerError,
    NotAMember,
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
    "NotAMember",
    "Repairs",
    "Statement",
    "Usage",
    "backup",
    "hook_script",
    "install_hooks",
    "reconcile",
    "remove_hooks",
    "restore",
]
