"""Log analysis, comparison and charts."""
