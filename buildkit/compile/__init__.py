"""Runs one compile or link: found in the store, or recorded, stamped and stored."""
