"""The measures in two runs, and how they changed."""
