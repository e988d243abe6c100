"""What jobs leave behind: the jobs themselves, their processes, their ids and ``qsub``."""
