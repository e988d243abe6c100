"""Requirements, topologies and the three kinds of cluster."""
