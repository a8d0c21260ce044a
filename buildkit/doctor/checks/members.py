"""One object in an archive twice, as when `ar q` appends or two crates bundle it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.binary import ar, elf
from buildkit.binary.symbols import Symbols
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ARCHIVE, NOTE, WARNING, Finding
from buildkit.doctor.model import Item


def _repeats(archive: Item) -> Iterator[Finding]:
    by_name: dict[str, list[Symbols]] = {}
    for member in ar.members(elf.load(archive.binary.path), os.path.dirname(archive.binary.path)):
        if parsed := member.as_elf():
            by_name.setdefault(member.name, []).append(Symbols(parsed))
    fix = "delete the archive and build it again; if that repeats it, list the object only once"
    for name, (first, *later) in by_name.items():
        # a/util.o and b/util.o share a name and nothing else, which is harmless.
        shared = [(other, s) for other in later for s in other.strong if s in first.strong]
        differing = [
            symbol
            for other, symbol in shared
            if other.definition(other.strong[symbol]) != first.definition(first.strong[symbol])
        ]
        count = f"it holds {len(later) + 1} members named {name}"
        if differing:
            message = f"{count}, which define {differing[0]} differently; the first one wins"
            yield Finding("repeated-member", WARNING, archive.path, message, fix)
        elif shared:
            yield Finding("repeated-member", NOTE, archive.path, f"{count}, alike", fix)
        elif later and archive.is_named:
            message = f"{count}, with no symbol in common"
            yield Finding("repeated-member", NOTE, archive.path, message, "nothing needs doing")


def check(examination: Examination) -> Iterator[Finding]:
    for item in examination.listed:
        if item.kind == ARCHIVE and (item.in_use or item.is_named):
            with examination.survey.reading(item.path):
                yield from _repeats(item)
