"""The library that drives PBS."""
