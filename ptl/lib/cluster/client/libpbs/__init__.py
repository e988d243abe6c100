"""Requests through ``libpbs``, with the answers that PBS's commands would give."""

from ptl.lib.cluster.client.libpbs.client import Client, open_client

__all__ = ["Client", "open_client"]
