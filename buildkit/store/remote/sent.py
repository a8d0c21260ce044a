"""Tells cheaply whether a finished build still has to be sent to the shared cache."""

from __future__ import annotations

import os

from buildkit.base import documents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.store.projects import Project, Record


def is_read_only() -> bool:
    if os.environ.get("BUILDKIT_TRUSTED_KEYS") and not os.environ.get("BUILDKIT_SIGNING_KEY"):
        return True  # It would not take back what it sent.
    # Any value that is not a plain no counts, so that a misspelt yes cannot write.
    given = os.environ.get("BUILDKIT_REMOTE_READONLY", "")
    return given.strip().lower() not in ("", "0", "false", "no", "off")


def _mark(record: Record) -> documents.Document:
    settings = [os.environ.get(name) for name in ("BUILDKIT_REMOTE", "BUILDKIT_SIGNING_KEY")]
    return {"sent": documents.digest_value([record.id, settings])}


def is_unsent(project: Project, record: Record) -> bool:
    return not is_read_only() and documents.read_cache(f"{project.folder}/sent") != _mark(record)


def note_sent(project: Project, record: Record) -> None:
    documents.write_cache(f"{project.folder}/sent", _mark(record))
