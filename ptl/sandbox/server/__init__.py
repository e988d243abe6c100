"""What the server does with requests and jobs."""
