"""Gives a section of an object other contents, and lays the file out as its assembler would.

Assemblers put sections one after another, each aligned, and the section table last. They differ
in one thing: newer GNU ones align no further than a word in the file. That limit is `most_aligned`.
"""

from __future__ import annotations

import struct

from buildkit.binary import elf
from buildkit.binary.elf import Elf

_PROBED = 4096
# The limit shows in where the last of these sections lies.
PROBE_SOURCE = (
    rf'asm(".section .odd,\"a\"\n.balign {_PROBED}\n.byte 1\n'
    rf'.section .aligned,\"a\"\n.balign {_PROBED}\n.byte 1\n.text");'
)


def alignment_limit(probe: Elf) -> int | None:
    """Of the assembler that made `probe` from PROBE_SOURCE."""
    odd, aligned = probe.section(".odd"), probe.section(".aligned")
    if odd is None or aligned is None or aligned.offset <= odd.offset:
        return None
    return aligned.offset - odd.offset


def with_contents(source: Elf, name: str, contents: bytes, most_aligned: int) -> bytes:
    """Nothing may point into the section but at its start. Only what follows it moves."""
    row = struct.Struct(source.order + source.section_format)
    sections = source.sections
    rows = [
        list(r) for r in row.iter_unpack(source.read(source.header[5], len(sections) * row.size))
    ]
    chosen = next((at for at, section in enumerate(sections) if section.name == name), None)
    if chosen is None:
        raise elf.FormatError(f"it has no section {name}")

    def place(at: int) -> tuple[int, bool, int]:
        takes_room = sections[at].size > 0 and sections[at].type != elf.SHT_NOBITS
        return sections[at].offset, takes_room, at

    in_file = sorted(range(1, len(sections)), key=place)
    image = bytearray(source.read(0, sections[chosen].offset))
    for at in in_file[in_file.index(chosen) :]:
        image += bytes(-len(image) % min(sections[at].align or 1, most_aligned))
        rows[at][4] = len(image)
        image += contents if at == chosen else source.contents(sections[at])
    rows[chosen][5] = len(contents)
    image += bytes(-len(image) % (8 if source.wide else 4))
    header = [*source.header[:5], len(image), *source.header[6:]]
    struct.pack_into(source.order + source.header_format, image, 16, *header)
    return bytes(image) + b"".join(row.pack(*fields) for fields in rows)
