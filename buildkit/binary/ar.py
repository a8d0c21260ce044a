"""Reads `ar` archives, thin or not. Members that share a name are all returned."""

from __future__ import annotations

import os

from buildkit.binary import elf
from buildkit.binary.elf import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"


class Member:
    """`size` bytes at `start` in `data`."""

    __slots__ = ("data", "name", "size", "start")

    def __init__(self, name: str, data: elf.Bytes, start: int, size: int) -> None:
        self.name, self.data, self.start, self.size = name, data, start, size

    def as_elf(self) -> elf.Elf | None:
        is_elf = self.size >= 4 and self.data[self.start : self.start + 4] == elf.MAGIC
        return elf.Elf(self.data, self.start, self.size) if is_elf else None


def is_archive(data: elf.Bytes) -> bool:
    return data[:8] in (MAGIC, THIN_MAGIC)


def members(data: elf.Bytes, folder: str) -> Iterator[Member]:
    """The members in order. A thin archive's are read from disk, relative to `folder`."""
    thin = data[:8] == THIN_MAGIC
    long_names = b""
    at, name_bytes = 8, 0
    outside: dict[tuple[int, int], elf.Bytes] = {}  # A thin archive's files, by device and inode.
    outside_bytes = listed_bytes = 0
    while at < len(data):
        header = data[at : at + 60]
        if header[58:] != b"`\n" or not header[48:58].strip().isdigit():
            raise FormatError("the archive is cut short or damaged")
        name, size = header[:16].rstrip(), int(header[48:58])
        at += 60
        is_table = name in (b"/", b"//", b"/SYM64/")
        stored = size if is_table or not thin else 0
        if at + stored > len(data):
            raise FormatError("the archive is cut short")
        if name == b"//":
            long_names = data[at : at + size]
        elif not is_table:
            skipped = 0
            if name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) : int(name[1:]) + 4096].partition(b"\n")[0]
            elif name.startswith(b"#1/") and name[3:].isdigit():
                skipped = min(int(name[3:]), size)
                name = data[at : at + skipped]
            elf.check_total(name_bytes := name_bytes + len(name), len(data), "names")
            text = os.fsdecode(name.partition(b"\0")[0].removesuffix(b"/"))
            if thin:
                status = os.stat(path := os.path.join(folder, text))
                if (file := (status.st_dev, status.st_ino)) not in outside:
                    outside[file] = elf.load(path)
                    outside_bytes += status.st_size
                listed_bytes += status.st_size
                elf.check_total(listed_bytes, outside_bytes, "members")
                yield Member(text, outside[file], 0, len(outside[file]))
            else:
                yield Member(text, data, at + skipped, size - skipped)
        at += stored + stored % 2
