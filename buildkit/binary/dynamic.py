"""Reads what a program or shared library asks of the dynamic loader, and what it offers.

Symbols are read only from 64-bit little-endian files that still have their section table.
"""

from __future__ import annotations

import os
import struct
from functools import cached_property
from typing import NamedTuple

from buildkit.binary import elf
from buildkit.binary.elf import Elf

_SHT_RELA, _SHT_DYNSYM = 4, 11
_VERSION_DEFINITIONS, _VERSION_NEEDS, _SYMBOL_VERSIONS = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_COPY = {62: 5, 183: 1024}  # The relocation's type, by machine.
_DT_BIND_NOW, _DT_FLAGS, _DT_FLAGS_1 = 24, 30, 0x6FFFFFFB
_WEAK_VERSION, _HIDDEN_VERSION = 2, 0x8000
_LOADED = (".rela.dyn", ".rela.plt")
OBJECT, FUNCTION = 1, 2
LOCAL, GLOBAL, WEAK = 0, 1, 2


class DynamicSymbol(NamedTuple):
    name: str
    version: str
    kind: int
    binding: int
    section: int  # 0 if it is not defined here.
    address: int
    size: int


class Dynamic:
    """A damaged table raises FormatError when it is first asked for."""

    def __init__(self, binary: Elf) -> None:
        self.binary = binary
        self.needed = binary.dynamic_strings(elf.DT_NEEDED)
        self.soname = "".join(binary.dynamic_strings(elf.DT_SONAME)[:1])
        self._tables = {section.type: section for section in binary.sections}
        self.has_symbols = binary.wide and binary.order == "<" and _SHT_DYNSYM in self._tables

    def _contents(self, section: elf.Section | None, row: int = 1) -> bytes:
        data = self.binary.contents(section) if section and self.has_symbols else b""
        return data[: len(data) - len(data) % row]

    @cached_property
    def _strings(self) -> bytes:
        link = self._tables[_SHT_DYNSYM].link if self.has_symbols else 0
        return (
            self._contents(self.binary.sections[link]) if link < len(self.binary.sections) else b""
        )

    def _chain(self, table: bytes, at: int, layout: str) -> list[tuple[int, ...]]:
        """Rows that each end with the distance to the next, each led by its own offset."""
        rows: list[tuple[int, ...]] = []
        row = struct.Struct(layout)
        while table:
            if at + row.size > len(table) or len(rows) >= _HIDDEN_VERSION:
                raise elf.FormatError("its table of versions is damaged")
            rows.append((at, *row.unpack_from(table, at)))
            if not rows[-1][-1]:
                break
            at += rows[-1][-1]
        return rows

    @cached_property
    def versions(self) -> dict[int, str]:
        """Those that it defines, by number. The first only names the file."""
        table = self._contents(self._tables.get(_VERSION_DEFINITIONS))
        offsets = {}
        for at, number, names, _ in self._chain(table, 0, "<4xH6xII"):
            if number > 1 and at + names + 4 <= len(table):
                offsets[number] = struct.unpack_from("<I", table, at + names)[0]
        texts = elf.strings_at(self._strings, offsets.values())
        return {number: texts[offset] for number, offset in offsets.items()}

    @cached_property
    def _version_needs(self) -> dict[int, tuple[str, str, bool]]:
        table, rows = self._contents(self._tables.get(_VERSION_NEEDS)), []
        for at, library, first, _ in self._chain(table, 0, "<4xIII"):
            rows += [(library, *row[1:4]) for row in self._chain(table, at + first, "<4xHHII")]
            elf.check_total(16 * len(rows), len(table), "versions")
        texts = elf.strings_at(self._strings, [row[at] for row in rows for at in (0, 3)])
        return {
            n: (texts[lib], texts[name], not flags & _WEAK_VERSION) for lib, flags, n, name in rows
        }

    @property
    def needed_versions(self) -> list[tuple[str, str]]:
        """Each library's name, with a version that it must define."""
        return [(lib, name) for lib, name, required in self._version_needs.values() if required]

    @cached_property
    def symbols(self) -> list[DynamicSymbol]:
        table = self._contents(self._tables.get(_SHT_DYNSYM), 24)
        rows = list(struct.iter_unpack("<IBxHQQ", table))
        names = elf.strings_at(self._strings, [row[0] for row in rows])
        numbers = (
            memoryview(self._contents(self._tables.get(_SYMBOL_VERSIONS), 2)).cast("H").tolist()
        )
        known = self.versions | {number: need[1] for number, need in self._version_needs.items()}
        versions = [known.get(number & ~_HIDDEN_VERSION, "") for number in numbers]
        versions += [""] * (len(rows) - len(versions))
        return [
            DynamicSymbol(names[name], version, info & 15, info >> 4, section, address, size)
            for (name, info, section, address, size), version in zip(rows, versions, strict=False)
        ]

    @cached_property
    def exports(self) -> dict[str, list[DynamicSymbol]]:
        """By name; there is one for each version."""
        found: dict[str, list[DynamicSymbol]] = {}
        for symbol in self.symbols:
            if symbol.section and symbol.binding != LOCAL:
                found.setdefault(symbol.name, []).append(symbol)
        return found

    def mentions(self, name: str) -> bool:
        """A quick test, before the whole of a large table is read."""
        return os.fsencode(name) + b"\0" in self._strings

    def provides(self, wanted: DynamicSymbol) -> bool:
        offered = self.exports.get(wanted.name, ())
        return any(not wanted.version or each.version in ("", wanted.version) for each in offered)

    def _relocations(self, lazy: bool) -> bytes:
        tables = (s for s in self.binary.sections if s.type == _SHT_RELA and s.name in _LOADED)
        return b"".join(self._contents(s, 24) for s in tables if (s.name == ".rela.plt") == lazy)

    @cached_property
    def slots(self) -> dict[int, DynamicSymbol]:
        """The symbol that the loader looks up for each address."""
        rows = struct.iter_unpack("<Q4xI8x", self._relocations(False) + self._relocations(True))
        return {at: self.symbols[index] for at, index in rows if 0 < index < len(self.symbols)}

    @cached_property
    def binds_now(self) -> bool:
        entries = struct.iter_unpack("<qQ", self._contents(self._tables.get(elf.SHT_DYNAMIC), 16))
        marks = {_DT_FLAGS: 8, _DT_FLAGS_1: 1}
        return any(tag == _DT_BIND_NOW or value & marks.get(tag, 0) for tag, value in entries)

    def imports(self, lazy_too: bool) -> list[DynamicSymbol]:
        """What another file must define. A lazy one is looked up only when it is first called."""
        words = memoryview(self._relocations(False)).cast("I")
        wanted, copy = set(words[3::6]), _COPY.get(self.binary.header[1])
        is_program = any(kind == elf.PT_INTERP for kind, *_ in self.binary.segments())
        pairs = zip(words[2::6], words[3::6], strict=True) if is_program else ()
        copied = {index for kind, index in pairs if kind == copy}
        if lazy_too or self.binds_now:
            wanted.update(memoryview(self._relocations(True)).cast("I")[3::6])
        return [
            symbol
            for index, symbol in enumerate(self.symbols)
            if index in wanted
            and symbol.binding == GLOBAL
            and (index in copied or not symbol.section)
        ]
