"""The process in which tests run, on a cluster."""
