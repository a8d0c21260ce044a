"""Tells whether a file holds code for a GPU, in any form."""

from __future__ import annotations

from buildkit.binary import elf
from buildkit.binary.contents import Binary
from buildkit.binary.linked_stamps import read_just_made
from buildkit.binary.symbols import Symbols

# Kernels that are embedded as data, for the driver API: PTX, a fatbin or a cubin.
_MARKS = (b"\n.target sm_", b"\x50\xed\x55\xba\x01\x00\x10\x00", b"\0.nv.info\0")


def holds_device_code(binary: Binary) -> bool:
    if binary.archs or any(unit.source.endswith(".cu") for unit in binary.units):
        return True
    image = binary.objects[0] if binary.kind == "linked" else None
    if image is None or not any(image.data.find(mark) >= 0 for mark in _MARKS):
        return False
    return "cudaLaunchKernel" not in Symbols(image).defined  # The runtime itself holds such marks.


def has_device_code(path: str) -> bool:
    try:
        binary = read_just_made(path)
        return path.endswith((".ptx", ".cubin", ".fatbin")) or bool(
            binary and holds_device_code(binary)
        )
    except elf.FormatError:
        return True
