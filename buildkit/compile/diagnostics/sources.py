"""Looks into a unit's own files: for a line, and for a declaration that __CUDA_ARCH__ hides."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from buildkit.binary import elf

HOST, DEVICE = "host", "device"

_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*)")
_ARCH = r"(?:defined *\(? *)?__CUDA_ARCH__[ )]*"
_ONLY_HOST = re.compile(rf"\s*#\s*(?:ifndef\s+__CUDA_ARCH__|(?:el)?if\s+! *{_ARCH})\s*")
_ONLY_DEVICE = re.compile(rf"\s*#\s*(?:ifdef\s+__CUDA_ARCH__|(?:el)?if\s+{_ARCH})\s*")
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_LARGEST, _MOST_FILES = 8 << 20, 500


def source_lines(path: str) -> list[str]:
    try:
        data = elf.load(path)
    except (OSError, ValueError):
        return []
    text = data[:].decode("utf-8-sig", "replace") if len(data) <= _LARGEST else ""
    return text.replace("\r\n", "\n").split("\n")


@dataclass(frozen=True)
class Guard:
    file: str
    line: int
    text: str
    side: str  # The only pass that sees what it encloses; empty if that depends on the number.


def guarded_declaration(
    name: str, source: str, folders: list[str]
) -> tuple[Guard, str, int] | None:
    """The guard, file and line of a declaration of `name` that only some passes see."""
    word = re.escape(name)
    declares = re.compile(
        rf"#\s*define\s+{word}\b|\b(?:struct|class|union|enum|namespace|using)\s+{word}\b"
        rf"|(?:\b(?!(?:return|else|new|throw)\b)\w+\b|[^-]>)(?:[*&]*\s+|\s+[*&]+){word}\s*[(=;\[{{,]"
    )
    for guard, path, number, line in _guarded_lines(source, folders, None, set()):
        if name in line and declares.search(line):
            return guard, path, number
    return None


def _guarded_lines(
    path: str, folders: list[str], outer: Guard | None, visited: set[str]
) -> Iterator[tuple[Guard, str, int, str]]:
    if path in visited or len(visited) > _MOST_FILES:
        return
    visited.add(path)
    stack = [outer]
    for number, text in enumerate(source_lines(path), 1):
        line = _COMMENT.sub("", text)
        directive = _DIRECTIVE.match(line)
        keyword = directive[1] if directive else ""
        guard = next(filter(None, reversed(stack)), None)
        if keyword in ("if", "ifdef", "ifndef"):
            stack.append(_guard_at(path, number, line))
        elif keyword in ("elif", "else") and len(stack) > 1:
            stack[-1] = _guard_at(path, number, line) or _other_branch(stack[-1])
        elif keyword == "endif" and len(stack) > 1:
            stack.pop()
        elif directive and keyword == "include":
            name = directive[2].strip().strip('"<>')
            places = (os.path.join(folder, name) for folder in (os.path.dirname(path), *folders))
            if found := next(filter(os.path.isfile, places), None):
                yield from _guarded_lines(os.path.normpath(found), folders, guard, visited)
        elif guard:
            yield guard, path, number, line


def _guard_at(path: str, number: int, line: str) -> Guard | None:
    if not re.search(r"\b__CUDA_ARCH__\b", line):
        return None
    side = HOST if _ONLY_HOST.fullmatch(line) else DEVICE if _ONLY_DEVICE.fullmatch(line) else ""
    return Guard(path, number, f"`{line.strip()}`", side)


def _other_branch(guard: Guard | None) -> Guard | None:
    if guard is None:
        return None
    side = {HOST: DEVICE, DEVICE: HOST}.get(guard.side, "")
    return Guard(guard.file, guard.line, f"the #else of {guard.text}", side)
