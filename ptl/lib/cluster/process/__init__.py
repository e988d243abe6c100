"""Daemons as processes: finding, starting, stopping and signalling them."""
