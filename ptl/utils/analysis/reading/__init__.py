"""Finding logs, and streaming the part that was asked for."""
