"""Runs as evidence: verifying them, and the signed audit packet."""
