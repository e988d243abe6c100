"""The allocation ledger, and in ``binding`` what ties it to PBS.

The modules that ``binding/script.py`` lists also run inside the PBS server, whose Python may be 3.6
with SQLite 3.24, and has no PTL. They import only the standard library and, relatively, one
another. Their annotations are taken out on the way, so those alone may use a later Python.
"""
