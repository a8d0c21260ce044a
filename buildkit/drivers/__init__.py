"""Drivers decide what is out of date, by content, and make a build tool act on it."""
