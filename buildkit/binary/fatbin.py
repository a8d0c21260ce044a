"""Lists the GPU architectures that a binary holds code for, without cuobjdump."""

from __future__ import annotations

from hashlib import sha256

from buildkit.binary.elf import SHT_NOBITS, Elf, FormatError

_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_MAGIC = 0xBA55ED50
_ENTRY = "H2xIQ8xHHI8xQ"
_HEADER, _JOINED, _LZ4 = 64, 0x100, 0x2000
_PREFIXES = {1: "compute", 2: "sm", 8: "lto"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


class Image:
    """The code for one architecture. `name` is as sm_90a (machine code), compute_80 (PTX) or
    lto_80. For PTX, `version` is that of the language."""

    __slots__ = ("lz4_size", "name", "offset", "part", "size", "version")

    def __init__(self, name: str, version: tuple[int, int], offset: int, size: int) -> None:
        self.name, self.version, self.offset, self.size = name, version, offset, size
        self.lz4_size = 0  # When expanded, if it is an LZ4 block, which does not say so itself.
        self.part: slice | None = None  # Where it was packed together with other images.


def _images(binary: Elf, entry: int) -> list[Image]:
    """One, or with nvcc's --concat several, whose own headers lie inside the entry's."""
    kind, head, payload, *_, flags = binary.unpack(_ENTRY, entry)
    headers = [entry]
    if kind == _JOINED and head >= _HEADER + 8:
        count = min(binary.unpack("I", entry + _HEADER)[0], (head - _HEADER - 8) // _HEADER)
        headers = [entry + _HEADER + 8 + _HEADER * index for index in range(count)]
    images = []
    for at in headers:
        kind, start, size, minor, major, number, own_flags = binary.unpack(_ENTRY, at)
        if kind in _PREFIXES:
            suffix = "".join(text for bit, text in _SUFFIXES.items() if own_flags & bit)
            image = Image(
                f"{_PREFIXES[kind]}_{number}{suffix}", (major, minor), entry + head, payload
            )
            image.part = slice(start, start + size) if at != entry else None
            if flags & _LZ4 and head >= _HEADER:
                image.lz4_size = binary.unpack("Q", entry + 56)[0]
            images.append(image)
    return images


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
                _, head, payload, *_ = binary.unpack(_ENTRY, entry)
                if entry + head + payload > last:
                    raise FormatError("its GPU code is cut short")
                images += _images(binary, entry)
                entry += max(head + payload, 48)
            found.append(images)
    return found


def architectures(binary: Elf) -> set[str]:
    return {image.name for images in containers(binary) for image in images}


def payloads(binary: Elf) -> set[bytes]:
    """A digest of each image's code."""
    spans = {(image.offset, image.size) for images in containers(binary) for image in images}
    return {sha256(binary.read(*span)).digest() for span in spans}


def in_order(names: set[str]) -> list[str]:
    """Machine code first, then by number."""
    return sorted(names, key=lambda name: (name[:2] != "sm", len(name.rstrip("af")), name))
