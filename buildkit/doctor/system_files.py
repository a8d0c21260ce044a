"""Compares the system headers, libraries and tools that a step read.

A build's record or the journal of `buildkit run` has a digest for each file. A stamp has their
names and one digest for each root, which shows that something differs and not what.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from buildkit.base.documents import Document
from buildkit.binary.notes import Stamp
from buildkit.compile.stamping import by_root, root_of
from buildkit.observe.facts import Facts, Reason, Snapshot, merge, named
from buildkit.store.projects import Record

_PACKAGES = re.compile(r".*(?:site|dist)-packages/")
_ONLY_MESSAGES = re.compile(r"/(?:locale|gconv)")


def _gone(now: Snapshot, names: Iterable[str]) -> list[Reason]:
    """Files that went with their whole environment, as pip's does after a build, do not count."""

    def counts(name: str) -> bool:
        found = _PACKAGES.match(now.layout.path(name))
        return not found or os.path.isdir(found[0])

    return [
        Reason("unknown", n, f"{n}, which it was built with, is gone") for n in names if counts(n)
    ]


def changed(now: Snapshot, tables: Iterable[Facts]) -> list[Reason]:
    facts = merge(tables)
    read = {name: now.digests.file(now.layout.path(name)) for name in sorted(named(facts, "file"))}
    differing = (n for n, digest in read.items() if digest not in (None, facts[f"file:{n}"]))
    probes = {f: v for f, v in facts.items() if f[:7] == "absent:" and not _ONLY_MESSAGES.search(f)}
    return [
        *(Reason("changed", name) for name in differing),
        *sorted(now.reasons(probes), key=str),
        *_gone(now, (name for name, digest in read.items() if digest is None)),
    ]


def by_stamp(now: Snapshot, stamp: Stamp) -> list[Reason]:
    if stamp.system and not stamp.system_files:
        text = "its stamps do not name the system files that it read, nor does this store"
        return [Reason("unknown", stamp.source, text)]
    listed = stamp.system_files.items()
    names = [os.path.join(folder, leaf) for folder, leaves in listed for leaf in leaves.split("/")]
    read = {name: now.digests.file(now.layout.path(name)) or "" for name in names}
    gone = [name for name, digest in read.items() if not digest]
    present, partial = by_root(frozenset(read.items())), set(map(root_of, gone))
    return _gone(now, gone) + [
        Reason("changed", root, f"the system files under {root} are not those that it read")
        for root, digest in stamp.system.items()
        if root not in partial and present.get(root) != digest
    ]


def changed_since(now: Snapshot, record: Record, manifest: Document) -> list[Reason]:
    """Of the steps that made one artifact. Step 0 is CMake's, whose own files are not in it."""
    steps = record.steps() or []
    digests = {steps[index]["system"] for index in manifest["steps"] if 0 < index < len(steps)}
    tables = [record.store.get_table(digest) for digest in digests]
    if not steps or None in tables:
        return [Reason("unknown", record.id, "the store has lost its list of system files")]
    return changed(now, filter(None, tables))
