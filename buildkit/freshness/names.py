"""The labels that a user has given to a project's builds.

    labels.json = {version, labels: {label: record id}}

Version 1: first format.
"""

from __future__ import annotations

from buildkit.base import documents
from buildkit.base.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.store.projects import Project

VERSION = 1
LAST = "last"


def labels(project: Project) -> dict[str, str]:
    found = (documents.read(f"{project.folder}/labels.json", VERSION) or {}).get("labels")
    return found if isinstance(found, dict) else {}


def vet_label(label: str) -> None:
    if label == LAST:
        cause = "that name always means the last build"
    elif not label or label[0] == "-" or not label.isprintable() or " " in label:
        cause = "a label is one printable word that does not start with -"
    else:
        return
    raise UsageError(f"cannot use {label!r} as a label", cause, "choose one such as baseline")


def set_label(project: Project, label: str, record_id: str | None) -> None:
    """A label that is in use moves. None removes it."""
    from buildkit.store.locks import locked

    with locked(project.store, f"{project.folder}/labels"):
        changed = {**labels(project), label: record_id}
        kept = {name: build for name, build in changed.items() if build}
        documents.write(f"{project.folder}/labels.json", {"version": VERSION, "labels": kept})
