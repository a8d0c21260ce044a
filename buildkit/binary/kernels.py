"""Reads each kernel's use of registers and memory from its machine code, without cuobjdump.

The figures are those that `ptxas -v` prints. A cubin keeps no total of its spills, but it marks
each spilling instruction, and the instruction gives its direction and width.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from buildkit.binary import elf, fatbin
from buildkit.binary.elf import Elf, FormatError
from buildkit.binary.unpacking import Unpacker

_REGISTERS, _FRAME, _STACK, _ANNOTATIONS = 0x2F, 0x11, 0x12, 0x55
_SIZED, _SPILL = 4, 1
_IS_KERNEL = 0x10
_STORE_LOCAL, _LOAD_LOCAL = 0x387, 0x983
_WIDTHS = (1, 1, 2, 2, 4, 8, 16, 16)
_RESERVED_SHARED = 1024  # From sm_90 on, the driver's share is counted in the kernel's section.


@dataclass(frozen=True)
class Usage:
    """All in bytes but `registers`."""

    registers: int
    spill_stores: int
    spill_loads: int
    shared: int
    stack: int
    code: int


def kernels(binary: Elf) -> tuple[dict[tuple[str, str], Usage], int]:
    """By mangled name and architecture, and the number of images that could not be read."""
    found, unread, unpacker = {}, 0, Unpacker(binary)
    for images in fatbin.containers(binary):
        for image in (each for each in images if each.name.startswith("sm_")):
            try:
                cubin = Elf(unpacker.code(image))
                found.update({(name, image.name): use for name, use in _in_cubin(cubin)})
            except (FormatError, struct.error):
                unread += 1
    return found, unread


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(data):
        form, attribute, value = struct.unpack_from("<BBH", data, at)
        size = value if form == _SIZED else 0
        yield attribute, data[at + 4 : at + 4 + size]
        at += 4 + size


def _in_cubin(cubin: Elf) -> Iterator[tuple[str, Usage]]:
    sections = {section.name: section for section in cubin.sections}

    def contents(name: str) -> bytes:
        return cubin.contents(sections[name]) if name in sections else b""

    values = {}
    for attribute, payload in _attributes(contents(".nv.info")):
        if len(payload) == 8:
            symbol, value = struct.unpack("<II", payload)
            values[attribute, symbol] = value
    reserved = _RESERVED_SHARED if ".nv.shared.reserved.0" in sections else 0
    symbols = enumerate(struct.iter_unpack("<IxB18x", contents(".symtab")))
    indexes = {at: index for index, (at, other) in symbols if other & _IS_KERNEL}
    names = elf.strings_at(contents(".strtab"), indexes)
    for name, index in {names[at]: index for at, index in indexes.items()}.items():
        if code := contents(f".text.{name}"):
            shared = sections.get(f".nv.shared.{name}")
            stack = values.get((_STACK, index), values.get((_FRAME, index), 0))
            yield (
                name,
                Usage(
                    values.get((_REGISTERS, index), 0),
                    *_spills(contents(f".nv.info.{name}"), code),
                    shared=max(shared.size - reserved, 0) if shared else 0,
                    stack=stack,
                    code=len(code),
                ),
            )


def _spills(info: bytes, code: bytes) -> tuple[int, int]:
    moved = {_STORE_LOCAL: 0, _LOAD_LOCAL: 0}
    for attribute, payload in _attributes(info):
        pairs = struct.iter_unpack("<II", payload) if attribute == _ANNOTATIONS else ()
        for offset in (offset for kind, offset in pairs if kind == _SPILL):
            low, high = struct.unpack_from("<QQ", code, offset)
            if low & 0xFFF in moved:
                moved[low & 0xFFF] += _WIDTHS[high >> 9 & 7]
    return moved[_STORE_LOCAL], moved[_LOAD_LOCAL]
