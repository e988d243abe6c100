"""The allocation ledger and its PBS hooks."""
