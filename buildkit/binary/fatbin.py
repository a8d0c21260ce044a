"""Lists the GPU architectures that a binary holds code for, without cuobjdump."""

from __future__ import annotations

from buildkit.binary.elf import Elf

_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_MAGIC = 0xBA55ED50
_PREFIXES = {1: "compute", 2: "sm", 8: "lto"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def architectures(binary: Elf) -> set[str]:
    """Names such as sm_90a (machine code), compute_80 (PTX) and lto_80."""
    found = set()
    for section in binary.sections:
        if section.name not in _SECTIONS:
            continue
        at, end = section.offset, section.offset + section.size
        while at + 16 <= end:
            magic, _, header_size, size = binary.unpack("IHHQ", at)
            if magic != _MAGIC or header_size < 16:
                at += 8  # Padding between the containers of two units.
                continue
            entry, at = at + header_size, at + header_size + size
            while entry + 48 <= min(at, end):
                kind, entry_header, payload, number, flags = binary.unpack("H2xIQ12xI8xQ", entry)
                if kind in _PREFIXES:
                    suffix = "".join(text for bit, text in _SUFFIXES.items() if flags & bit)
                    found.add(f"{_PREFIXES[kind]}_{number}{suffix}")
                entry += max(entry_header + payload, 48)
    return found


def in_order(names: set[str]) -> list[str]:
    """Machine code first, then by number."""
    return sorted(names, key=lambda name: (name[:2] != "sm", len(name.rstrip("af")), name))
