"""Replaying many runs of one program in forks of a process that has imported its libraries."""
