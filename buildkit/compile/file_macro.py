"""Decides whether a unit needs the real path in `__FILE__`.

Most uses only label a message, and a path from the project's root lets every clone share the
object. A use with no line number beside it may be there to open a file, so it gets the real path.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from buildkit.base import documents
from buildkit.binary import elf

_PATH = re.compile(rb"__FILE__|__BASE_FILE__|__builtin_FILE|file_name\s*\(\s*\)")
_LINE = re.compile(rb"__LINE__|__builtin_LINE|[.>]line\s*\(")
# The path's last parts, and the whole of it if it has no others: a label too.
_TAIL = re.compile(
    rb"\b(?:strstr|strrchr|__builtin_strrchr|basename)\s*\(\s*__FILE__(?:[^;{}\n]*:\s*__FILE__)?"
)
_DIRECTIVE = re.compile(
    rb'\n[ \t]*#[ \t]*(?:include[ \t]*(?P<quote>["<])(?P<name>[^">\n\0]+)|(?P<end>endif)'
    rb"|ifndef[ \t]+(?P<guard>\w+)\s+#[ \t]*define[ \t]+(?P=guard)\b|if)"
)
_NEAR = 100  # Bytes, which allows for a wrapped line.


def _text(path: str) -> bytes:
    try:
        return documents.read_bytes(path) if os.path.isfile(path) else b""
    except OSError:
        return b""


def may_open_files(path: str) -> bool:
    return _has_lone_use(_text(path))


def may_include_such(sources: list[str], folders: list[str]) -> bool:
    """A guess from `#include` lines alone, which saves compiling the unit both ways."""
    found, sought = dict.fromkeys(sources), set()
    for path in (pending := list(found)):
        if _has_lone_use(text := _text(path)):
            return True
        for quote, name in _sure_includes(text):
            beside = [os.path.dirname(path)] if quote == b'"' else []
            if (*beside, name) in sought:
                continue
            sought.add((*beside, name))
            places = (f"{folder}/{os.fsdecode(name)}" for folder in (*beside, *folders))
            header = next(filter(os.path.isfile, places), None)
            if header and (header := os.path.normpath(header)) not in found:
                found[header] = None
                pending.append(header)
    return False


def _sure_includes(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The opening quote and the name of each that is under no condition but an include guard."""
    conditions: list[bool] = []
    for each in _DIRECTIVE.finditer(b"\n" + text):
        if each["end"]:
            del conditions[-1:]
        elif not each["name"]:
            conditions.append(not each["guard"])
        elif not any(conditions):
            yield each["quote"], each["name"]


def _has_lone_use(text: bytes) -> bool:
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
