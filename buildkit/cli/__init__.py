"""One thin file per command: `NAME.py` defines the click command `command`."""
