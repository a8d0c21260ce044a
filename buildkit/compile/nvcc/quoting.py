"""Tracks only the quoted lines of a source file that a compiler opened for a warning."""

from __future__ import annotations

import os
import re

from buildkit.base import documents
from buildkit.compile import colours
from buildkit.observe.facts import Facts, named
from buildkit.project.layout import Layout

Quotes = dict[str, dict[str, str]]  # By the name of a file: the digest of each line, by number.

_LINE_NUMBER = re.compile(r"(?::|^ *)(\d{1,9})(?=[:,]| \|)", re.MULTILINE)
_ASSEMBLER_READS = (b".incbin", b".include")


def _digests(data: bytes, numbers: list[str]) -> dict[str, str]:
    lines = data.splitlines()
    return {n: documents.digest_bytes(b"".join(lines[int(n) - 1 : int(n)])) for n in numbers}


def quoted_by(said: str, read: Facts, layout: Layout, code: bytes) -> Quotes:
    """Of the files `read` by a compile of `code`, which cudafe++ wrote and which includes none."""
    if not said or any(word in code for word in _ASSEMBLER_READS):
        return {}
    numbers, quotes = sorted(set(_LINE_NUMBER.findall(colours.removed(said)))), {}
    for name, digest in named(read, "file").items():
        leaf = os.path.basename(name)
        if f"{leaf}:" in said and os.fsencode(f'{leaf}"\n') in code:
            data = _read(layout.path(name))
            if documents.digest_bytes(data) == digest:
                quotes[name] = _digests(data, numbers)
    return quotes


def still_hold(quotes: Quotes, layout: Layout) -> bool:
    return all(_digests(_read(layout.path(n)), list(was)) == was for n, was in quotes.items())


def _read(path: str) -> bytes:
    try:
        return documents.read_bytes(path)
    except OSError:
        return b""
