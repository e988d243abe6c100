"""``DshUtils`` and ``ProcUtils``: commands, files and processes, for suites."""
