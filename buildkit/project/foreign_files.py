"""Reads other tools' folders, where any file may be missing, unreadable or not what it seems."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator

from buildkit.binary import ar, elf

_BINARY_NAME = re.compile(r".\.(?:a|o|rlib|so(?:\.\d+)*)$")
_LARGEST_TEXT = 256 << 20


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def text_of(path: str) -> str:
    """Empty for anything but a readable regular file."""
    try:
        loaded = elf.load(path)
    except (OSError, ValueError):
        return ""
    data = loaded[:] if len(loaded) <= _LARGEST_TEXT else b""
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\0", "")


def files_under(path: str, skipped: Container[str] = ("target",)) -> Iterator[str]:
    """`path` if it is a file, else the files in it. Hidden folders and links are not entered."""
    if os.path.isfile(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        yield from (f"{folder}/{name}" for name in sorted(names))


def modified(path: str) -> int:
    """A file's date in nanoseconds, or 0 if there is none."""
    try:
        return os.stat(path).st_mtime_ns
    except (OSError, ValueError):
        return 0


def touched(path: str) -> int:
    """When a file last changed in any way. Unlike its date, this cannot be set back."""
    try:
        return os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        return 0


def looks_native(path: str, whatever_its_name: bool = False) -> bool:
    """Whether a file is, or by its name should be, an object, a library or a program."""
    named = bool(_BINARY_NAME.search(path))
    if not named and not whatever_its_name and not os.access(path, os.X_OK):
        return False
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            head = file.read(64) or b""
    except OSError:
        return named
    is_linker_script = head.startswith((b"/*", b"INPUT", b"GROUP", b"OUTPUT_FORMAT"))
    is_bitcode = head.startswith(b"BC\xc0\xde")
    is_ours = head.startswith((elf.MAGIC, ar.MAGIC, ar.THIN_MAGIC))
    return is_ours or (named and not is_linker_script and not is_bitcode)
