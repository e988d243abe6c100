"""Jobs, reservations, queues and hooks."""
