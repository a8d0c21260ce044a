"""Decides whether a unit needs the real path in `__FILE__`.

Most uses only label a message, and a path from the project's root lets every clone share the
object. A use with no line number beside it may be there to open a file, so it gets the real path.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from buildkit.base import documents
from buildkit.binary import elf

SETTING = "BUILDKIT_REAL_PATHS"

_PATH = re.compile(rb"__FILE__|__BASE_FILE__|__builtin_FILE|file_name\s*\(\s*\)")
_LINE = re.compile(rb"__LINE__|__builtin_LINE|[.>]line\s*\(")
# The path's last parts, and the whole of it if it has no others: a label too.
_TAIL = re.compile(
    rb"\b(?:strstr|strrchr|__builtin_strrchr|basename)\s*\(\s*__FILE__(?:[^;{}\n]*:\s*__FILE__)?"
)
_NEAR = 100  # Bytes, which allows for a wrapped line.


def may_open_files(path: str) -> bool:
    try:
        text = documents.read_bytes(path)
    except OSError:
        return False
    if b"FILE" not in text and b"file_name" not in text:
        return False
    text = _TAIL.sub(b"", text)
    for use in _PATH.finditer(text):
        before = re.split(rb"[;{}]", text[max(use.start() - _NEAR, 0) : use.start()])[-1]
        after = re.split(rb"[;{}]|(?<![\\,<])\n\s*#", text[use.end() : use.end() + _NEAR])[0]
        is_location = use[0].startswith(b"__") or b"source_location" in text
        if is_location and not _LINE.search(before + after):
            return True
    return False


def holds_mapped_path(output: str, names: Iterable[str]) -> bool:
    """Whether the program's own data may spell one of these files as a mapped path."""
    try:
        made = elf.Elf(elf.load(output))
    except (OSError, elf.FormatError):
        return False  # PTX opens no file, and a precompiled header holds no expansion.
    if any(section.name.startswith(".gnu.lto_") for section in made.sections):
        return True  # Its data is compressed.
    data = b"".join(
        made.contents(section)
        for section in made.sections
        if section.name.startswith((".rodata", ".data", ".text"))
    )
    spelled = [os.fsencode("./" + name.removeprefix("<build>/")) for name in names]
    # An optimiser stores a short string in pieces of eight bytes, inside the instructions.
    return any(each[:8] in data for each in spelled) or b".\0\0\0/\0\0\0" in data
