"""The commands that submit, find, show and act on jobs."""
