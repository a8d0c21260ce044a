"""Records the last build again when only comments have changed, without opening the work tree."""

from __future__ import annotations

import time

from buildkit.drivers.cmake import comments
from buildkit.drivers.origin import head_commit, keep_sources
from buildkit.freshness import configured, retention
from buildkit.freshness.records import is_intact
from buildkit.observe.facts import Snapshot, named
from buildkit.project.settings import Request
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project, Record, amend_first_step


def record_again(project: Project, request: Request) -> Record | None:
    """None if anything else has changed."""
    last = next(project.records(request), None)
    if last is None or last.document["targets"] != request.targets:
        return None
    layout, listings = project.layout(request.profile), last.document.get("listings", {})
    now, then = Snapshot(layout, project.digests), named(last.sources, "file")
    edited = (name for name in listings if now.value(f"file:{name}") != then.get(name))
    same = comments.unchanged(layout, listings, edited)
    if not (same and now.holds(sources := last.sources | same) and now.holds(last.system)):
        return None
    project.store.create()
    with locked(project.store, IN_USE, shared=True):
        is_there = last.is_whole(project.digests) and all(
            is_intact(project, each) for each in last.manifests
        )
        steps = amend_first_step(last, same) if is_there else None
        if steps is None:
            return None
        keep_sources(project, layout, same)
        new = {"time": time.time(), "commit": head_commit(project.root), "sources": sources}
        record = project.add_record(request.key, last.document | steps | new)
    if last.id in (held := configured.held(layout.tree or "")):
        configured.note_held(layout.tree or "", [*held, record.id])
    retention.after_adding(project.store)
    return record
