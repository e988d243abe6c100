"""The commands that manage the server, its queues, its nodes and the daemons."""
