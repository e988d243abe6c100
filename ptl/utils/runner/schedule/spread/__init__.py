"""``--dask``: clusters on a Dask scheduler's workers. Only ``crew`` imports Dask.

Slots, benches and all that they write stay with the caller. A bench's cluster and worker process
are in a ``station``, which a ``post`` stands in for.
"""
