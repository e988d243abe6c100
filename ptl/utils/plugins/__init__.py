"""Upstream's plugin import paths."""
