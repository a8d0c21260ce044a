"""Reads ELF files of either width and byte order.

Every offset is checked against the size. Parts of a file can point at the same bytes again and
again, so their totals are bounded too, which keeps the cost of reading in step with the size.
"""

from __future__ import annotations

import os
import stat
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    import mmap
    from collections.abc import Iterable, Iterator

    Bytes = bytes | mmap.mmap

MAGIC = b"\x7fELF"
ET_REL, ET_DYN = 1, 3
SHT_PROGBITS, SHT_STRTAB, SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS = 1, 3, 6, 7, 8
SHF_ALLOC = 2
PT_INTERP, PT_NOTE = 3, 4
DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 14, 15, 29
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
MOST_OVERLAP = 16  # How many times over the parts of a file may cover it.


class FormatError(ValueError):
    """A binary is cut short, or is not what it claims to be."""


def load(path: str) -> Bytes:
    """The bytes of a regular file; a large one is mapped, not read."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise FormatError("not a regular file")
        if status.st_size < 1 << 18:
            return os.read(descriptor, status.st_size)
        import mmap

        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    finally:
        os.close(descriptor)


def check_total(total: int, size: int, parts: str) -> None:
    if total > MOST_OVERLAP * size + (1 << 16):
        raise FormatError(f"its {parts} overlap too much")


def strings_at(table: bytes, offsets: Iterable[int], end: bytes = b"\0") -> dict[int, str]:
    """The string that starts at each offset; an empty one if it has no end."""
    found, total, size = {}, 0, len(table)
    for offset in set(offsets):
        stop = table.find(end, offset) if offset < size else offset
        found[offset] = os.fsdecode(table[offset:stop]) if stop > 0 else ""
        total += (stop if stop >= 0 else size) - offset
        if total > size:
            check_total(total, size, "names")
    return found


class Section:
    __slots__ = ("align", "link", "name", "offset", "size", "type")

    def __init__(self, name: str, fields: tuple[int, ...]) -> None:
        self.name = name
        _, self.type, _, _, self.offset, self.size, self.link, _, self.align, _ = fields


class Elf:
    """An ELF file that lies at `start` in `data`, as a member does in an archive."""

    def __init__(self, data: Bytes, start: int = 0, size: int | None = None) -> None:
        self.data, self.start = data, start
        self.size = len(data) - start if size is None else size
        if data[start : start + 4] != MAGIC:
            raise FormatError("not an ELF file")
        self.identity = self.read(0, 16)
        if self.identity[4] not in (1, 2) or self.identity[5] not in (1, 2):
            raise FormatError("an unknown kind of ELF file")
        self.wide = self.identity[4] == 2
        self.order = "<" if self.identity[5] == 1 else ">"
        self.header_format = "HHIQQQIHHHHHH" if self.wide else "HHIIIIIHHHHHH"
        self.section_format = "IIQQQQIIQQ" if self.wide else "IIIIIIIIII"
        self.header = self.unpack(self.header_format, 16)
        self.type = self.header[0]
        self.names_index = self.header[12]
        self.sections = self._read_sections()

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size:
            raise FormatError("the ELF file is cut short")
        return self.data[self.start + offset : self.start + offset + size]

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        layout = self.order + layout
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def _read_sections(self) -> list[Section]:
        table, count = self.header[5], self.header[11]
        if not table:
            return []
        first = self.unpack(self.section_format, table)
        count = count or first[5]
        if self.names_index == SHN_XINDEX:
            self.names_index = first[6]
        layout = struct.Struct(self.order + self.section_format)
        rows = list(layout.iter_unpack(self.read(table, count * layout.size)))
        if self.names_index >= len(rows):
            raise FormatError("the ELF file has no section names")
        within = sum(r[5] for r in rows if r[1] != SHT_NOBITS and r[4] + r[5] <= self.size)
        check_total(within, self.size, "sections")
        table_of_names = self.read(rows[self.names_index][4], rows[self.names_index][5])
        names = strings_at(table_of_names, [row[0] for row in rows])
        return [Section(names[row[0]], row) for row in rows]

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> bytes:
        return b"" if section.type == SHT_NOBITS else self.read(section.offset, section.size)

    def segments(self) -> Iterator[tuple[int, int, int, int]]:
        """Each segment's type, file offset, file size and alignment."""
        for index in range(self.header[9]):
            at = self.header[4] + index * self.header[8]
            if self.wide:
                kind, _, offset, _, _, size, _, align = self.unpack("IIQQQQQQ", at)
            else:
                kind, offset, _, _, size, _, _, align = self.unpack("8I", at)
            yield kind, offset, size, align

    def notes(self, owner: bytes) -> Iterator[tuple[int, int, int]]:
        """The type, payload offset and payload size of each 4-aligned note of `owner`."""
        if self.sections:
            areas = [(s.type == SHT_NOTE, s.offset, s.size, s.align) for s in self.sections]
        else:
            areas = [(kind == PT_NOTE, *rest) for kind, *rest in self.segments()]  # type: ignore[misc]
            check_total(sum(area[2] for area in areas if area[0]), self.size, "segments")
        for holds_notes, at, size, align in areas:
            end = at + size
            while holds_notes and align <= 4 and at + 12 <= end:
                name_size, payload_size, kind = self.unpack("III", at)
                payload = at + 12 + (name_size + 3 & ~3)
                if name_size == len(owner) + 1 and self.read(at + 12, name_size) == owner + b"\0":
                    if payload + payload_size > end:
                        raise FormatError("a note runs past its section")
                    yield kind, payload, payload_size
                at = payload + (payload_size + 3 & ~3)

    def dynamic_strings(self, tag: int) -> list[str]:
        """The values of one string-valued dynamic tag, such as DT_NEEDED."""
        section = next((each for each in self.sections if each.type == SHT_DYNAMIC), None)
        if section is None or section.link >= len(self.sections):
            return []
        layout, table = (
            struct.Struct(self.order + ("qQ" if self.wide else "iI")),
            self.contents(section),
        )
        entries = layout.iter_unpack(table[: len(table) - len(table) % layout.size])
        offsets = dict.fromkeys(value for kind, value in entries if kind == tag)
        names = strings_at(self.contents(self.sections[section.link]), offsets) if offsets else {}
        return [names[offset] for offset in offsets]
