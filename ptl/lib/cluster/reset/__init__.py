"""The state that tests begin in, and putting jobs, objects and files back to it."""
