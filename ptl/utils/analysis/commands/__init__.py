"""The work of ``pbs_loganalyzer`` and ``pbs_compare_results``."""
