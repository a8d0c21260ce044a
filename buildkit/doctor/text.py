"""Other people's text, made safe to print."""

from __future__ import annotations

from buildkit.errors import printable


def one_line(text: str) -> str:
    """As `printable`, where a line break in a file's name could pass for a line of our own."""
    return printable(text).replace("\n", "\\n")
