"""The program that plays a workload's users and jobs, as root inside a private cluster.

It submits each job as its user, learns from the accounting log when the scheduler has started it,
and ends it with a signal when its time is up. Between such events it moves the clock.
"""
