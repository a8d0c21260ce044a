"""Adds a blank link note to a link, and fills it in from the stamps found in the output."""

from __future__ import annotations

import sys

from buildkit import documents
from buildkit.binary import elf, notes, objects
from buildkit.binary.contents import Binary, combine, read_if_binary
from buildkit.compile.command import Command
from buildkit.inputs.layout import Layout, is_generated

_ROOM = 8 << 10
_ROOM_PER_SOURCE = 24 << 10  # A link that also compiles has headers to list.


class LinkInputs:
    """The stamps in the files that a link reads, each file read once."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._read: dict[str, Binary | None] = {}

    def binary(self, path: str) -> Binary | None:
        if path not in self._read:
            self._read[path] = read_if_binary(path)
        return self._read[path]

    def _objects(self) -> list[elf.Elf]:
        binaries = filter(None, map(self.binary, self._command.inputs))
        return [each for binary in binaries if binary.kind != "linked" for each in binary.objects]

    def note_object(self) -> bytes | None:
        """The object to add to the link. None if there is nothing to model it on."""
        given = self._objects()
        if not given and "-m32" in self._command.arguments:
            return None
        model = given[0] if given else elf.Elf(elf.load(sys.executable))
        if not given and "-" in self._command.program[-1].rpartition("/")[2].rstrip("-.0123456789"):
            return None  # Perhaps a cross compiler, which our own program is no model for.
        # Link-time optimisation compiles an object anew and drops its stamp, so we carry it over.
        carried = [
            notes.stamp_note(model.order, stamp)
            for each in given
            if any(section.name.startswith(".gnu.lto_") for section in each.sections)
            for stamp in notes.read(each)[0]
        ]
        room = _ROOM + _ROOM_PER_SOURCE * len(self._command.sources)
        contents = b"".join([*carried, notes.blank_link_note(model.order, room)])
        empty = objects.empty_like(model)
        return objects.with_section(empty, notes.SECTION, elf.SHT_NOTE, elf.SHF_ALLOC, contents)

    def without_stamped(
        self, stamp: documents.Document, layout: Layout, linked: Binary | None
    ) -> documents.Document:
        """`stamp`, less the inputs that speak for themselves through their own notes."""
        present = {each.digest for each in linked.stamps} if linked else None
        listed: dict[str, dict[str, str]] = {"files": {}, "generated": {}, "libraries": {}}
        for group in ("files", "generated"):
            for name, digest in stamp.get(group, {}).items():
                binary = self.binary(layout.path(name))
                if binary and binary.link and binary.link.fingerprint and is_generated(name):
                    sonames = binary.objects[0].dynamic_strings(elf.DT_SONAME)
                    soname = sonames[0] if sonames else name.rpartition("/")[2]
                    if linked and soname in linked.needed:
                        listed["libraries"][soname] = binary.link.fingerprint
                elif not (binary and self._speaks(binary, name, present)):
                    listed[group][name] = digest
        return {key: value for key, value in {**stamp, **listed}.items() if value}

    def _speaks(self, binary: Binary, name: str, present: set[str] | None) -> bool:
        if not binary.stamps or binary.unstamped or binary.kind == "linked":
            return False
        if binary.kind == "object":
            return present is None or all(stamp.digest in present for stamp in binary.stamps)
        # An archive among the sources can be replaced; one found by -l may lose stamps to LTO.
        lto = any(s.name.startswith(".gnu.lto_") for o in binary.objects for s in o.sections)
        carried = present is None or all(stamp.digest in present for stamp in binary.stamps)
        return is_generated(name) and (carried or not lto)


def fill(linked: Binary, stamp: documents.Document, output_digest: str) -> None:
    """The output's own digest is covered too, so that one fingerprint means one set of bytes."""
    if linked.link is None:
        return  # A linker script threw the note away: the link stays unknown.
    stamp = {**stamp, "digest": documents.digest_value([stamp["digest"], output_digest])}
    if len(documents.encode(stamp)) > linked.link.room:
        stamp = {"digest": stamp["digest"], "unknown": ["its link has too many inputs to list"]}
    linked.link.fill(linked.path, combine(linked.stamps, stamp["digest"]), notes.Stamp(stamp))
