"""Writes relocatable ELF objects: one with a section added, or one that holds only a note."""

from __future__ import annotations

import struct

from buildkit.binary import elf
from buildkit.binary.elf import Elf


def with_section(
    source: Elf, name: str, kind: int, flags: int, contents: bytes, align: int = 4
) -> bytes:
    """`source` plus one section. Nothing moves: the new parts and both tables go at the end."""
    row = struct.Struct(source.order + source.section_format)
    count, table = len(source.sections), source.header[5]
    rows = [list(fields) for fields in row.iter_unpack(source.read(table, count * row.size))]
    names = source.contents(source.sections[source.names_index])

    image = bytearray(source.read(0, source.size))
    image += bytes(-len(image) % 8)
    rows.append([len(names), kind, flags, 0, len(image), len(contents), 0, 0, align, 0])
    image += contents
    names += name.encode() + b"\0"
    rows[source.names_index][4:6] = len(image), len(names)
    image += names
    image += bytes(-len(image) % 8)

    header = list(source.header)
    header[5], header[11] = len(image), len(rows)
    if len(rows) >= elf.SHN_LORESERVE:
        header[11], rows[0][5] = 0, len(rows)
    struct.pack_into(source.order + source.header_format, image, 16, *header)
    return bytes(image) + b"".join(row.pack(*fields) for fields in rows)


def empty_like(model: Elf) -> Elf:
    """An object with no code that links with `model` and changes nothing about the result."""
    header = struct.Struct(model.order + model.header_format)
    row = struct.Struct(model.order + model.section_format)
    names = b"\0.shstrtab".ljust(16, b"\0")
    start = 16 + header.size
    _, machine, _, _, _, _, flags, *_ = model.header
    fields = (elf.ET_REL, machine, 1, 0, 0, start + 16, flags, start, 0, 0, row.size, 2, 1)
    image = model.identity[:7].ljust(16, b"\0") + header.pack(*fields) + names
    image += bytes(row.size) + row.pack(1, elf.SHT_STRTAB, 0, 0, start, 16, 0, 0, 1, 0)
    # Without these two, the linker would make the stack executable and turn branch protection off.
    image = with_section(Elf(image), ".note.GNU-stack", elf.SHT_PROGBITS, 0, b"", 1)
    features = model.section(".note.gnu.property")
    if features and model.type == elf.ET_REL:
        contents = model.contents(features)
        image = with_section(
            Elf(image), features.name, elf.SHT_NOTE, elf.SHF_ALLOC, contents, features.align
        )
    return Elf(image)
