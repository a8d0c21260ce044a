"""Adds a blank link note to a link, and fills it in from the stamps found in the output."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator

from buildkit.base import documents
from buildkit.binary import elf, notes, objects
from buildkit.binary.contents import Binary, combine, read_if_binary
from buildkit.compile.command import Command
from buildkit.observe.facts import Facts
from buildkit.project.layout import Layout, is_generated
from buildkit.store.projects import Project

_ROOM = 8 << 10
_ROOM_PER_SOURCE = 24 << 10  # A link that also compiles has headers to list.
_WORTH_REMEMBERING = 8  # Objects. A configure script's many trial links leave nothing behind.


def _is_for_lto(each: elf.Elf) -> bool:
    return any(section.name.startswith(".gnu.lto_") for section in each.sections)


def _only_stamp(binary: Binary | None) -> str | None:
    """The digest in the stamp of an ordinary object, which is all that a link needs to know."""
    if binary and binary.kind == "object" and len(binary.stamps) == 1 and not binary.link:
        return None if _is_for_lto(binary.objects[0]) else binary.stamps[0].digest
    return None


class LinkInputs:
    """The stamps in the files that a link reads.

    An object that was in the last such link is known by its content, and is not opened again. That
    only says which stamp to look for in the output: the fingerprint comes from those found there.
    """

    def __init__(self, command: Command, project: Project) -> None:
        self._command, self._project = command, project
        self._read: dict[str, Binary | None] = {}
        self._stamp_in: dict[str, str] = {}  # By the digest of an ordinary object.
        self._unusual: list[str] = []  # The paths of the other inputs.

    def read(self, digests: list[str | None]) -> None:
        """`digests` are those of the command's inputs."""
        saved = f"{self._project.folder}/links/{documents.digest_value(self._command.output)[:24]}"
        known = documents.read_cache(saved)
        for path, digest in zip(self._command.inputs, digests, strict=True):
            stamp = known.get(digest or "")
            if stamp is None:
                stamp = _only_stamp(self.binary(path))
                stamp = stamp if self._project.digests.file(path) == digest else None
            if digest and stamp:
                self._stamp_in[digest] = stamp
            else:
                self._unusual.append(path)
        if self._stamp_in != known and len(self._stamp_in) >= _WORTH_REMEMBERING:
            documents.write_cache(saved, self._stamp_in)

    def binary(self, path: str) -> Binary | None:
        if path not in self._read:
            self._read[path] = read_if_binary(path)
        return self._read[path]

    def _objects(self, paths: list[str]) -> Iterator[elf.Elf]:
        binaries = filter(None, map(self.binary, paths))
        return (each for binary in binaries if binary.kind != "linked" for each in binary.objects)

    def note_object(self, configure: Facts) -> bytes | None:
        """The object to add to the link. None if there is nothing to model it on."""
        given = next(self._objects(self._command.inputs), None)
        if not given and "-m32" in self._command.arguments:
            return None
        model = given or elf.Elf(elf.load(sys.executable))
        if not given and "-" in self._command.program[-1].rpartition("/")[2].rstrip("-.0123456789"):
            return None  # Perhaps a cross compiler, which our own program is no model for.
        # Link-time optimisation compiles an object anew and drops its stamp, so we carry it over.
        carried = [
            notes.stamp_note(model.order, stamp)
            for each in filter(_is_for_lto, self._objects(self._unusual))
            for stamp in notes.read(each)[0]
        ]
        room = _ROOM + _ROOM_PER_SOURCE * len(self._command.sources)
        room += len(documents.encode(configure))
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
                if (own := self._stamp_in.get(digest)) and (present is None or own in present):
                    continue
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
        carried = present is None or all(stamp.digest in present for stamp in binary.stamps)
        if binary.kind == "object":
            return carried
        # An archive among the sources can be replaced; one found by -l may lose stamps to LTO.
        return is_generated(name) and (carried or not any(map(_is_for_lto, binary.objects)))


def unlist_note(outputs: Iterable[str], note: str) -> None:
    """A linker's dependency file names our temporary object, so make would always link again."""
    name = re.escape(os.fsencode(note))
    for path in outputs:
        text = documents.read_bytes(path)
        if re.match(rb"[^\0\n]+: ", text):
            documents.write_bytes(
                path, re.sub(rb"(?: \\\n)? +%b\b|\n%b:\n" % (name, name), b"", text)
            )


def fill(linked: Binary, stamp: documents.Document, output_digest: str) -> None:
    """The output's own digest is covered too, so that one fingerprint means one set of bytes."""
    if linked.link is None:
        return  # A linker script threw the note away: the link stays unknown.
    stamp = {**stamp, "digest": documents.digest_value([stamp["digest"], output_digest])}
    if len(documents.encode(stamp)) > linked.link.room:
        stamp.pop("system_files", None)
    if len(documents.encode(stamp)) > linked.link.room:
        stamp = {"digest": stamp["digest"], "unknown": ["its link has too many inputs to list"]}
    linked.link.fill(linked.path, combine(linked.stamps, stamp["digest"]), notes.Stamp(stamp))
