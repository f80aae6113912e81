"""OTLP over HTTP: spans wait in the inbox, and each trace that has fallen quiet becomes a run."""
