"""PBS's commands: their arguments, output and exit statuses."""
