"""Names and lists, as reports print them."""

from __future__ import annotations

import os

from buildkit.base.errors import printable


def shown(path: str) -> str:
    """`path` from the current folder, if it lies below it."""
    here = os.getcwd()
    return "." if path == here else path.removeprefix(here.rstrip("/") + "/")


def one_line(text: str) -> str:
    """As `printable`, where a line break in a file's name could pass for a line of our own."""
    return printable(text).replace("\n", "\\n")


def some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
