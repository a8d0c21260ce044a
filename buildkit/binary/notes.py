"""The two notes that buildkit puts in `.note.buildkit`, under the owner name "buildkit".

    stamp     = u32 version, JSON                                     type "UNIT"
    link note = u32 version, 32-byte fingerprint, JSON, NUL padding   type "LINK"

The JSON of both is a `Stamp`. A link note is all zeros after the version until it is filled in.

Version 1: first format.
"""

from __future__ import annotations

import functools
import os
import struct

from buildkit.base import documents
from buildkit.binary.elf import Elf, FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.documents import Document

SECTION = ".note.buildkit"
OWNER = b"buildkit"
UNIT, LINK = 0x54494E55, 0x4B4E494C
VERSION = 1
_LINK_HEAD = 36
_MOST_SPELLED_OUT = 64 << 20  # Characters, once each name in a stamp has its folder before it.


def _texts(value: object) -> list[str]:
    try:
        if isinstance(value, list) and b"\0" not in os.fsencode("".join(value)):
            return value
    except (TypeError, UnicodeEncodeError):
        pass
    raise FormatError("a buildkit note is malformed")


def _table(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise FormatError("a buildkit note is malformed")
    _texts([*value, *value.values()])
    return value


class Stamp:
    """What one step read. It may come from a stranger's binary, so its shape is checked."""

    def __init__(self, document: Document) -> None:
        self.document = document
        fields = ("digest", "source", "command", "compiler")
        # `source` is empty for a link; `command` is a digest, since flags can hold secrets.
        self.digest, self.source, self.command, self.compiler = _texts(
            [document.get(field, "") for field in fields]
        )
        self.files = _table(document.get("files", {}))  # Sources read: name to digest.
        self.generated = _table(document.get("generated", {}))  # Read from the work tree.
        self.links = _table(document.get("links", {}))  # Symbolic links resolved: name to target.
        self.system = _table(document.get("system", {}))  # One digest per root.
        self.system_files = _table(document.get("system_files", {}))  # Folder to "a.h/b.h".
        self.configure = _table(document.get("configure", {}))  # What CMake read, for a link.
        self.tools = _table(document.get("tools", {}))  # Programs that ran: path to digest.
        self.libraries = _table(document.get("libraries", {}))  # Ours: name to fingerprint.
        self.unknown = _texts(document.get("unknown", []))  # Why the lists may be incomplete.
        absent = document.get("absent", {})
        if not isinstance(absent, dict):
            raise FormatError("a buildkit note is malformed")
        _texts(list(absent))
        # Stored as names to folders, since every include folder is probed for the same names.
        self.absent = {folder: names for names in absent for folder in _texts(absent[names])}
        spelled = sum(len(names) * len(folders) for names, folders in absent.items())
        if spelled <= _MOST_SPELLED_OUT:
            listed = (*self.absent.items(), *self.system_files.items())
            spelled += sum(len(folder) * names.count("/") for folder, names in listed)
        if spelled > _MOST_SPELLED_OUT:
            raise FormatError("a buildkit note lists too many files")


class LinkNote:
    """Where a link note lies in its file, and what it says once filled in."""

    def __init__(self, offset: int, payload: bytes) -> None:
        self.offset, self.size = offset, len(payload)
        filled = any(payload[4:_LINK_HEAD])
        self.fingerprint = payload[4:_LINK_HEAD].hex() if filled else None
        self.stamp = _parse(payload[_LINK_HEAD:]) if filled else None

    @property
    def room(self) -> int:
        return self.size - _LINK_HEAD

    def fill(self, path: str, fingerprint: str, stamp: Stamp) -> None:
        text = documents.encode(stamp.document)
        if len(text) > self.room:
            raise FormatError("the link note is too small")
        with open(path, "r+b") as file:
            file.seek(self.offset + 4)
            file.write(bytes.fromhex(fingerprint) + text.ljust(self.room, b"\0"))


@functools.lru_cache(maxsize=4096)  # A stamp is met in its object, and again after each link.
def _parse(text: bytes) -> Stamp:
    try:
        return Stamp(documents.decode(text.rstrip(b"\0")))
    except ValueError:
        raise FormatError("a buildkit note is malformed") from None


def _note(order: str, kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    head = struct.pack(order + "III", len(OWNER) + 1, 4 + len(body), kind)
    return head + OWNER.ljust(12, b"\0") + struct.pack(order + "I", VERSION) + body


def stamp_note(order: str, stamp: Stamp) -> bytes:
    return _note(order, UNIT, documents.encode(stamp.document))


def blank_link_note(order: str, room: int) -> bytes:
    return _note(order, LINK, bytes(_LINK_HEAD - 4 + room))


def read(binary: Elf) -> tuple[list[Stamp], LinkNote | None]:
    stamps, link = [], None
    for kind, offset, size in binary.notes(OWNER):
        version = binary.unpack("I", offset)[0]
        if version != VERSION:
            raise FormatError(f"its notes have version {version}, from a newer buildkit")
        if kind == UNIT:
            stamps.append(_parse(binary.read(offset, size)[4:]))
        elif kind == LINK and link is None:
            link = LinkNote(offset, binary.read(offset, size))
    return stamps, link
