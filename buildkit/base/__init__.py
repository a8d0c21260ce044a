"""Errors, digests, documents and child processes: what every other package uses."""
