"""Constants, errors, users, value types and waiting."""
