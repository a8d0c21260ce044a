"""Reads the line markers that the preprocessor and cudafe++ write."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_FILE_MARKER = re.compile(rb'\n# (\d+) "([^\n]*)"([ \d]*)(?=\n)')
_LINE_MARKER = re.compile(rb"# (\d+)")


class Chunk(NamedTuple):
    """The text from a marker that names a file up to the next one."""

    first: bytes
    name: bytes
    flags: bytes
    text: bytes

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Those that are neither empty nor markers, with their numbers."""
        number = int(self.first)
        for line in self.text.split(b"\n")[1:]:
            if marker := _LINE_MARKER.fullmatch(line):
                number = int(marker[1])
                continue
            if line:
                yield number, line
            number += 1

    def written(self) -> bytes:
        return b'\n# %b "%b"%b%b' % self


def split(text: bytes) -> tuple[bytes, list[Chunk]]:
    """What comes before the first marker, and the rest. A marker needs a line break before it."""
    head, *parts = _FILE_MARKER.split(text)
    return head, list(map(Chunk, *(parts[at::4] for at in range(4))))
