"""Selecting, running and reporting tests."""
