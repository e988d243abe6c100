"""Commands, files and processes on local and remote hosts."""
