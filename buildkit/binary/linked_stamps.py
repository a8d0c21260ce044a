"""Which stamps a program or library holds, for the build that has just made it.

A program of thousands of units has megabytes of stamps. Its build needs only their digests, so the
rest is parsed on request. A stranger's binary calls for `contents.Binary`, which checks it all.
"""

from __future__ import annotations

from buildkit.base import documents
from buildkit.binary import elf, notes
from buildkit.binary.contents import Binary, read_if_binary

# Keys are sorted, and no field before this one is a table of strings, so the first match is it.
_DIGEST_KEY = b'"digest":"'
_DIGEST_LENGTH = 64


class _UnreadStamp(notes.Stamp):
    def __init__(self, binary: elf.Elf, offset: int, size: int) -> None:
        key = binary.data.find(_DIGEST_KEY, offset, offset + size)
        if key < 0 or binary.unpack("I", offset)[0] != notes.VERSION:
            raise elf.FormatError("a buildkit note is not as this buildkit writes them")
        start = key + len(_DIGEST_KEY)
        self.digest = binary.data[start : start + _DIGEST_LENGTH].decode("latin-1")
        self._place = binary, offset + 4, size - 4

    def __getattr__(self, name: str) -> object:
        binary, offset, size = self._place
        try:
            super().__init__(documents.decode(binary.read(offset, size).rstrip(b"\0")))
        except ValueError:
            super().__init__({"digest": self.digest})
        return object.__getattribute__(self, name)


class _RollCall(Binary):
    def __init__(self, path: str) -> None:
        linked = elf.Elf(elf.load(path))
        if linked.type == elf.ET_REL:
            raise elf.FormatError("not a linked file")
        self.path, self.kind, self.objects = path, "linked", [linked]
        self.link, self.unstamped, self._members = None, [], []
        found: list[notes.Stamp] = []
        for kind, offset, size in linked.notes(notes.OWNER):
            if kind == notes.UNIT:
                found.append(_UnreadStamp(linked, offset, size))
            elif kind == notes.LINK and self.link is None:
                self.link = notes.LinkNote(offset, linked.read(offset, size))
        self.stamps = list({stamp.digest: stamp for stamp in found}.values())


def read_just_made(path: str) -> Binary | None:
    """As `read_if_binary`."""
    try:
        return _RollCall(path)
    except (OSError, elf.FormatError):
        return read_if_binary(path)
