"""Expands GPU code in the two forms that nvcc packs it in: a zstd frame or a bare LZ4 block."""

from __future__ import annotations

import ctypes
import functools

from buildkit.binary import fatbin
from buildkit.binary.elf import Elf, FormatError

_LARGEST_IMAGE = 256 << 20
_MOST_EXPANSION = 100  # Of a binary as a whole; compiled code gives about 5 to 20.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Unpacker:
    """Reads the images of one binary, up to a limit on their total size."""

    def __init__(self, binary: Elf) -> None:
        self._binary, self._room = binary, _MOST_EXPANSION * binary.size
        self._last = (-1, b"")  # Images that were packed together follow one another.

    def code(self, image: fatbin.Image) -> bytes:
        if self._last[0] != image.offset:
            self._last = image.offset, self._expanded(image)
        data = self._last[1][image.part] if image.part else self._last[1]
        self._take(len(data) if image.part else 0)
        return data

    def _take(self, size: int) -> None:
        if size > min(self._room, _LARGEST_IMAGE):
            raise FormatError("the image is damaged or too large")
        self._room -= size

    def _expanded(self, image: fatbin.Image) -> bytes:
        data = self._binary.read(image.offset, image.size)
        if data.startswith(_ZSTD_MAGIC):
            self._take(size := _zstd().ZSTD_getFrameContentSize(data, len(data)))
            return _from_zstd(data, size)
        if image.lz4_size:
            self._take(image.lz4_size)
            return from_lz4(data, image.lz4_size)
        return data


@functools.cache
def _zstd() -> ctypes.CDLL:
    try:
        zstd = ctypes.CDLL("libzstd.so.1")  # Python has its own only from 3.14.
    except OSError:
        raise FormatError("the image is compressed") from None
    given = [ctypes.c_char_p, ctypes.c_size_t]
    for name in ("getFrameContentSize", "findFrameCompressedSize", "decompress"):
        function = getattr(zstd, f"ZSTD_{name}")
        function.restype, function.argtypes = ctypes.c_size_t, given * (1 + (name[0] == "d"))
    return zstd


def _from_zstd(data: bytes, size: int) -> bytes:
    packed = _zstd().ZSTD_findFrameCompressedSize(data, len(data))  # Padding follows the frame.
    output = ctypes.create_string_buffer(size)
    if packed > len(data) or _zstd().ZSTD_decompress(output, size, data, packed) != size:
        raise FormatError("the image is damaged")
    return output.raw


def from_lz4(data: bytes, size: int) -> bytes:
    """A block is runs of plain bytes, each followed by a copy of earlier output.

    Many systems lack liblz4, and the format is this small.
    """
    output, at = bytearray(), 0

    def length(first: int) -> int:
        nonlocal at
        goes_on = first == 15
        while goes_on:
            first, goes_on, at = first + data[at], data[at] == 255, at + 1
        return first

    try:
        while True:
            token, at = data[at], at + 1
            plain = length(token >> 4)
            output += data[at : at + plain]
            at += plain
            if len(output) == size:
                return bytes(output)
            back, at = data[at] | data[at + 1] << 8, at + 2
            copied = length(token & 15) + 4
            if not 0 < back <= len(output) or len(output) + copied > size:
                raise FormatError("the image is damaged")
            start = len(output) - back
            output += (output[start : start + copied] * (copied // back + 1))[:copied]
    except IndexError:
        raise FormatError("the image is damaged") from None
