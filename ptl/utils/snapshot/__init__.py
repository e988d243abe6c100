"""Taking snapshots of a cluster, and obfuscating them."""
