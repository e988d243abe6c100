"""Command-line entry points: argument parsing and main(), nothing else."""
