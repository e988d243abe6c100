"""What a build of PBS and its instruments write: programs, coverage counts and reports."""
