"""The allocation ledger, and its binding to PBS.

``records``, ``pricing``, ``store``, ``ledger`` and ``hook`` also run inside the PBS server, where
PTL is not installed. They import only the standard library and, relatively, one another.
"""
