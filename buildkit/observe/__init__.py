"""Watches processes, and turns what they did into facts that can be checked later."""
