"""Compares one function as it stands in two linked x86-64 files.

The same code has other bytes in another file, since it reaches data and functions by their
distance. Where both have such a distance, what it leads to is compared in its place.
"""

from __future__ import annotations

import bisect
import re
import struct
from functools import cached_property

from buildkit.binary import elf
from buildkit.binary.dynamic import FUNCTION, Dynamic, DynamicSymbol

X86_64 = 62
_CALL, _JUMP, _LOAD_ADDRESS = 0xE8, 0xE9, 0x8D
_THROUGH_SLOT = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1a\xff]*\0")
_FRAME = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5")


class LinkedCode:
    def __init__(self, dynamic: Dynamic) -> None:
        self.dynamic, self.binary = dynamic, dynamic.binary

    @cached_property
    def _mapped(self) -> list[tuple[int, int]]:
        """The address and index of each section in memory, in order."""
        row = struct.Struct("<8xQQ40x")
        table = self.binary.read(self.binary.header[5], row.size * len(self.binary.sections))
        rows = zip(row.iter_unpack(table), self.binary.sections, strict=True)
        return sorted(
            (address, at)
            for at, ((flags, address), section) in enumerate(rows)
            if flags & elf.SHF_ALLOC and section.size and section.name != ".tbss"
        )

    def _at(self, address: int, size: int) -> tuple[str, bytes]:
        """The name of the section that holds `address`, if any, and the bytes there."""
        index = bisect.bisect_right(self._mapped, address, key=lambda pair: pair[0]) - 1
        if index < 0:
            return "", b""
        start, at = self._mapped[index]
        section, inside = self.binary.sections[at], address - start
        if inside >= section.size:
            return "", b""
        size = 0 if section.type == elf.SHT_NOBITS else min(size, section.size - inside)
        return section.name, self.binary.read(section.offset + inside, size) if size else b""

    def body(self, symbol: DynamicSymbol) -> bytes:
        return self._at(symbol.address, symbol.size)[1]

    def constant(self, symbol: DynamicSymbol) -> bytes | None:
        """The value of a variable that cannot change."""
        section, value = self._at(symbol.address, symbol.size)
        return value if section == ".rodata" else None

    def keeps_frame(self, symbol: DynamicSymbol) -> bool:
        """As all unoptimised code does."""
        return bool(_FRAME.match(self._at(symbol.address, 8)[1]))

    def target(self, body: bytes, at: int, start: int) -> bytes | None:
        """What a distance at `at` leads to, if it can be one. Empty if that has no name."""
        is_branch = body[at - 1] in (_CALL, _JUMP) or (body[at - 2], body[at - 1] >> 4) == (15, 8)
        if not is_branch and body[at - 1] & 0xC7 != 5:
            return None
        address = start + at + 4 + int.from_bytes(body[at : at + 4], "little", signed=True)
        section, there = self._at(address, 256)
        if section.startswith(".plt") and (jump := _THROUGH_SLOT.match(there)):
            address += jump.end() + int.from_bytes(jump[1], "little", signed=True)
        elif section == ".text":
            is_outside = not start <= address < start + len(body)
            return b"" if is_outside and (is_branch or body[at - 2] == _LOAD_ADDRESS) else None
        elif is_branch or not section.startswith((".got", ".data", ".bss", ".rodata")):
            return None
        if section != ".rodata":
            slot = self.dynamic.slots.get(address)
            return slot.name.encode(errors="replace") if slot else b""
        if body[at - 2] == _LOAD_ADDRESS:
            return text[0] if (text := _TEXT.match(there)) else b""
        is_double = at >= 4 and body[at - 4 : at - 2] == b"\xf2\x0f"
        return there[: 8 if is_double else 4]


def differ(one: LinkedCode, first: DynamicSymbol, other: LinkedCode, second: DynamicSymbol) -> bool:
    if first.size != second.size:
        return True
    if first.kind != FUNCTION:
        values = one.constant(first), other.constant(second)
        return None not in values and values[0] != values[1]
    ours, theirs, at = one.body(first), other.body(second), 0
    while at < min(len(ours), len(theirs)):
        here = one.target(ours, at, first.address) if 0 < at <= len(ours) - 4 else None
        there = other.target(theirs, at, second.address) if here is not None else None
        if here is not None and there is not None:
            if here and there and here != there:
                return True
            at += 4
        elif ours[at] == theirs[at]:
            at += 1
        else:
            return True
    return False
