"""Lists the GPU architectures that a binary holds code for, without cuobjdump."""

from __future__ import annotations

from hashlib import sha256

from buildkit.binary.elf import SHT_NOBITS, Elf, FormatError

_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_MAGIC = 0xBA55ED50
_ENTRY = "H2xIQ8xHHI8xQ"
_PREFIXES = {1: "compute", 2: "sm", 8: "lto"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


class Image:
    """The code for one architecture. `name` is as sm_90a (machine code), compute_80 (PTX) or
    lto_80. For PTX, `version` is that of the language."""

    __slots__ = ("name", "offset", "size", "version")

    def __init__(self, name: str, version: tuple[int, int], offset: int, size: int) -> None:
        self.name, self.version, self.offset, self.size = name, version, offset, size


def containers(binary: Elf) -> list[list[Image]]:
    """The images of each unit. The driver must find one that it can use in every container."""
    found = []
    for section in binary.sections:
        if section.name not in _SECTIONS or section.type == SHT_NOBITS:
            continue
        at, end = section.offset, section.offset + section.size
        if end > binary.size:
            raise FormatError("its GPU code is cut short")
        while at + 16 <= end:
            magic, _, header_size, size = binary.unpack("IHHQ", at)
            if magic != _MAGIC or header_size < 16:
                at += 8  # Padding between the containers of two units.
                continue
            entry, at = at + header_size, at + header_size + size
            images, last = [], min(at, end)
            while entry + 48 <= last:
                kind, head, payload, minor, major, number, flags = binary.unpack(_ENTRY, entry)
                if entry + head + payload > last:
                    raise FormatError("its GPU code is cut short")
                if kind in _PREFIXES:
                    suffix = "".join(text for bit, text in _SUFFIXES.items() if flags & bit)
                    name = f"{_PREFIXES[kind]}_{number}{suffix}"
                    images.append(Image(name, (major, minor), entry + head, payload))
                entry += max(head + payload, 48)
            found.append(images)
    return found


def architectures(binary: Elf) -> set[str]:
    return {image.name for images in containers(binary) for image in images}


def payloads(binary: Elf) -> set[bytes]:
    """A digest of each image's code."""
    images = (image for images in containers(binary) for image in images)
    return {sha256(binary.read(image.offset, image.size)).digest() for image in images}


def in_order(names: set[str]) -> list[str]:
    """Machine code first, then by number."""
    return sorted(names, key=lambda name: (name[:2] != "sm", len(name.rstrip("af")), name))
