"""One account of each job's life, read from the accounting log: jobs, runs and phases."""
