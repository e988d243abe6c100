"""The state of the cluster, and the rules for its values."""
