"""What managers and operators do to the server's objects."""
