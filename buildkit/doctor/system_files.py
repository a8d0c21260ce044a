"""Compares the system headers and libraries that a build read.

A stamp has only one digest for each system folder, so the files come from the store's records or
from the journal of `buildkit run`.
"""

from __future__ import annotations

from collections.abc import Iterable

from buildkit.documents import Document
from buildkit.inputs.facts import Facts, Reason, Snapshot, named
from buildkit.store.projects import Record


def changed(now: Snapshot, tables: Iterable[Facts]) -> list[Reason]:
    """A file that is gone, as with pip's build environment, is no sign of a difference."""
    read = {file for table in tables for file in named(table, "file").items()}
    return [
        Reason("changed", name)
        for name, digest in sorted(read)
        if (now.digests.file(now.layout.path(name)) or digest) != digest
    ]


def changed_since(now: Snapshot, record: Record, manifest: Document) -> list[Reason]:
    """Of the steps that made one artifact. Step 0 is CMake's, whose own files are not in it."""
    steps = record.steps() or []
    tables = {steps[index]["system"] for index in manifest["steps"] if 0 < index < len(steps)}
    return changed(now, (record.store.get_table(table) or {} for table in tables))
