"""Figures and comparisons as text, CSV and pages with charts."""
