"""What a replay submits: read from logs, or made up."""
