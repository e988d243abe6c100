"""An embedded model of PBS behind PBS's own commands, files and logs."""
