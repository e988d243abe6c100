"""What ``pbs_stat`` prints."""
