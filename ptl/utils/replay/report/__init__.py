"""Comparing replays with each other, and with what really happened."""
