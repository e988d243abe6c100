"""A site's configuration as a value: reading it, and making a cluster like it."""
