"""Checks that return findings and change nothing."""
