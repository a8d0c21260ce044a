"""What an object, archive, library or program says about itself. Nothing in it is run."""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.binary import ar, elf, fatbin, notes


def combine(stamps: list[notes.Stamp], link: str | None) -> str:
    """The fingerprint of some stamps and the digest of what joined them."""
    return documents.digest_value(["fingerprint", 1, sorted({s.digest for s in stamps}), link])


class Binary:
    """Raises OSError or FormatError if `path` is not a readable ELF file or archive."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.link: notes.LinkNote | None = None
        self.unstamped: list[str] = []  # Members of an archive that carry no stamp.
        self._members: list[ar.Member] = []
        data = elf.load(path)
        if ar.is_archive(data):
            self.kind = "archive"
            self._members = list(ar.members(data, os.path.dirname(path)))
            self.objects, found = [], []
            for member in self._members:
                parsed = member.as_elf()
                stamps = notes.read(parsed)[0] if parsed else []
                self.objects += [parsed] if parsed else []
                self.unstamped += [] if stamps else [member.name]
                found += stamps
        else:
            self.objects = [elf.Elf(data)]
            self.kind = "object" if self.objects[0].type == elf.ET_REL else "linked"
            found, self.link = notes.read(self.objects[0])
        self.stamps = list({stamp.digest: stamp for stamp in found}.values())

    @property
    def link_stamp(self) -> notes.Stamp | None:
        return self.link.stamp if self.link else None

    @property
    def all_stamps(self) -> list[notes.Stamp]:
        return [*self.stamps, self.link_stamp] if self.link_stamp else self.stamps

    @property
    def units(self) -> list[notes.Stamp]:
        return sorted((s for s in self.all_stamps if s.source), key=lambda stamp: stamp.source)

    @property
    def fingerprint(self) -> str | None:
        """None when there is no note at all. With no link note it covers the units only."""
        if self.link and self.link.fingerprint:
            return self.link.fingerprint
        if not self.stamps:
            return None
        members = [
            [m.name, documents.digest_bytes(m.data[m.start : m.start + m.size])]
            for m in self._members
        ]
        return combine(self.stamps, documents.digest_value(members) if members else None)

    @property
    def archs(self) -> list[str]:
        return fatbin.in_order({name for o in self.objects for name in fatbin.architectures(o)})

    @property
    def needed(self) -> list[str]:
        return self.objects[0].dynamic_strings(elf.DT_NEEDED) if self.kind == "linked" else []


def read_if_binary(path: str) -> Binary | None:
    try:
        return Binary(path)
    except (OSError, elf.FormatError):
        return None
