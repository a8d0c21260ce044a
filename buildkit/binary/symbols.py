"""Reads symbol tables, and the code and data that a symbol stands for."""

from __future__ import annotations

import bisect
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from buildkit.base import documents
from buildkit.binary import elf, fatbin
from buildkit.binary.elf import Elf

_SHT_SYMTAB, _SHT_RELA, _SHT_DYNSYM = 2, 4, 11
_OBJECT, _FUNCTION, _SECTION, _FILE = 1, 2, 3, 4
_GLOBAL = 1
_SHF_GROUP = 0x200
_NVCC_FILE = re.compile(r"(?:tmpxft_\w+-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")


class Symbol(NamedTuple):
    name: str
    kind: int
    binding: int
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: int
    addend: int


class Symbols:
    """The symbols of one object or program. A damaged table raises FormatError."""

    def __init__(self, binary: Elf) -> None:
        self.binary = binary
        tables = {section.type: section for section in binary.sections}
        self.is_stripped = _SHT_SYMTAB not in tables
        self._table = tables.get(_SHT_SYMTAB) or tables.get(_SHT_DYNSYM)
        self._relocations: dict[int, list[Relocation]] = {}
        self._constants: dict[Symbol, str] = {}

    def _rows(self, section: elf.Section, layout: str) -> Iterator[tuple[int, ...]]:
        row, data = struct.Struct(self.binary.order + layout), self.binary.contents(section)
        return row.iter_unpack(data[: len(data) - len(data) % row.size])

    @cached_property
    def _headers(self) -> list[tuple[int, ...]]:
        binary = self.binary
        row = struct.Struct(binary.order + binary.section_format)
        return list(row.iter_unpack(binary.read(binary.header[5], len(binary.sections) * row.size)))

    @cached_property
    def _raw(self) -> list[tuple[int, ...]]:
        """Rows of name offset, kind and binding, section, value and size."""
        table, sections = self._table, self.binary.sections
        if table is None or table.link >= len(sections):
            return []
        if self.binary.wide:
            rows = list(self._rows(table, "IBxHQQ"))
        else:
            rows = [(r[0], r[3], r[4], r[1], r[2]) for r in self._rows(table, "IIIBxH")]
        stored = {
            at for at, section in enumerate(sections) if at and section.type != elf.SHT_NOBITS
        }
        sizes = (row[4] for row in rows if row[2] in stored and row[4] <= self.binary.size)
        elf.check_total(sum(sizes), self.binary.size, "symbols")
        return rows

    @cached_property
    def _names(self) -> dict[int, str]:
        table = self.binary.contents(self.binary.sections[self._table.link]) if self._table else b""
        return elf.strings_at(table, [row[0] for row in self._raw])

    def _symbol(self, row: tuple[int, ...]) -> Symbol:
        return Symbol(self._names[row[0]], row[1] & 15, row[1] >> 4, *row[2:])

    def _defined_rows(self) -> Iterator[tuple[int, ...]]:
        limit = min(len(self.binary.sections), elf.SHN_LORESERVE)
        return (r for r in self._raw if 0 < r[2] < limit and r[1] & 15 <= _FUNCTION)

    @cached_property
    def defined(self) -> dict[str, Symbol]:
        """Local ones too, since a link makes hidden symbols local. A global one prevails."""
        return {symbol.name: symbol for symbol in map(self._symbol, self._defined_rows())}

    @cached_property
    def strong(self) -> dict[str, Symbol]:
        """Those that a link may have only once: not weak, common, unique or in a COMDAT group."""
        rows = (row for row in self._defined_rows() if row[1] >> 4 == _GLOBAL)
        alone = (row for row in rows if not self._headers[row[2]][2] & _SHF_GROUP)
        return {symbol.name: symbol for symbol in map(self._symbol, alone)}

    @cached_property
    def source_names(self) -> list[str]:
        """The base names of the files compiled. nvcc keeps only the stem: it is given as `.cu`."""
        paths = dict.fromkeys(self._names[row[0]] for row in self._raw if row[1] & 15 == _FILE)
        names = [path.rpartition("/")[2][:255] for path in paths if path]
        return [found[1] + ".cu" if (found := _NVCC_FILE.fullmatch(n)) else n for n in names]

    def bytes_of(self, symbol: Symbol) -> bytes:
        section = self.binary.sections[symbol.section]
        start = symbol.value - self._headers[symbol.section][3]
        if section.type == elf.SHT_NOBITS or not 0 <= start <= section.size - symbol.size:
            return b""
        return self.binary.read(section.offset + start, symbol.size)

    @cached_property
    def _relocation_tables(self) -> dict[int, elf.Section]:
        pairs = zip(self._headers, self.binary.sections, strict=True)
        return {header[7]: section for header, section in pairs if section.type == _SHT_RELA}

    def relocations(self, symbol: Symbol) -> list[Relocation]:
        """Those inside `symbol`, with offsets from its start. Only 64-bit objects are read."""
        if symbol.section not in self._relocations:
            table = self._relocation_tables.get(symbol.section)
            rows = self._rows(table, "QQq") if table and self.binary.wide else ()
            by_offset = {row[0]: row[1:] for row in rows}
            self._relocations[symbol.section] = sorted(
                Relocation(offset, info & 0xFFFFFFFF, info >> 32, addend)
                for offset, (info, addend) in by_offset.items()
            )
        every = self._relocations[symbol.section]
        first, last = (
            bisect.bisect_left(every, edge, key=lambda each: each.offset)
            for edge in (symbol.value, symbol.value + symbol.size)
        )
        return [each._replace(offset=each.offset - symbol.value) for each in every[first:last]]

    def definition(self, symbol: Symbol) -> str:
        """A digest that two objects share if they define `symbol` in the same way."""
        targets = [(r.offset, r.kind, self._target(r)) for r in self.relocations(symbol)]
        is_kernel = symbol.name.lstrip("_") in self._kernel_stubs
        device_code = b"".join(sorted(self.device_code)) if is_kernel else b""
        body = documents.digest_bytes(self.bytes_of(symbol) + device_code)
        return documents.digest_value([symbol.size, body, targets])

    @cached_property
    def device_code(self) -> set[bytes]:
        return fatbin.payloads(self.binary)

    @cached_property
    def _kernel_stubs(self) -> set[str]:
        """A kernel's symbol is a stub, the same whatever the kernel does."""
        found = (re.match(r"_Z(\d{1,6})(?=__device_stub__)", name) for name in self.defined)
        stubs = (each.string[each.end() :][: int(each[1])] for each in found if each)
        return {stub.removeprefix("__device_stub__").lstrip("_") for stub in stubs}

    def _target(self, relocation: Relocation) -> str:
        """What a relocation points at, in terms that do not depend on the object's layout."""
        if relocation.symbol >= len(self._raw):
            raise elf.FormatError("a relocation names no symbol")
        target = self._symbol(self._raw[relocation.symbol])
        if target.binding or not 0 < target.section < len(self.binary.sections):
            return target.name[:4096]
        section = self.binary.sections[target.section]
        if not section.name.startswith(".rodata"):
            return ""
        if target.kind == _OBJECT and target not in self._constants:
            digest = documents.digest_bytes(self.bytes_of(target))
            self._constants[target] = "" if self.relocations(target) else digest
        if digest := self._constants.get(target, ""):
            return digest
        start = target.value
        if target.kind == _SECTION:
            start = relocation.addend + (4 if relocation.kind == 2 else 0)  # R_X86_64_PC32
        start = min(max(start, 0), section.size)
        constant = self.binary.read(section.offset + start, min(section.size - start, 256))
        width = re.fullmatch(r"\.rodata\.cst(\d\d?)", section.name)
        return (constant[: int(width[1])] if width else constant.partition(b"\0")[0]).hex()
