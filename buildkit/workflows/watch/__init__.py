"""Rebuilds on save. File events only wake it up: content decides whether anything changed."""
