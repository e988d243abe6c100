"""What a job asks for, and whether it is let in."""
