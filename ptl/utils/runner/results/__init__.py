"""What a run found, and the file that holds it."""
