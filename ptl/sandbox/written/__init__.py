"""Which of PBS's log lines the sandbox is known to write."""
