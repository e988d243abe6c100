"""What ties a ledger to a PBS server from outside it: its hooks, the sweep and repairs."""
