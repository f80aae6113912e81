"""Audit packets: a run, a report of who did what and why, and a signature over both."""
