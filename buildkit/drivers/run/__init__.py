"""Builds that another tool drives: reading their folders, and getting under their compilers."""
