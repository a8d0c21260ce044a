"""Collects the store's garbage, keeping what checkouts use: on request, or once past the cap."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from buildkit.base import documents
from buildkit.base.errors import BuildkitError
from buildkit.freshness.names import labels
from buildkit.freshness.records import judge_target
from buildkit.project.option_values import parse_size
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project
from buildkit.store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.store.collect import Collected

DEFAULT_MAX_SIZE = "20G"
_LOW_WATER = 0.8  # Of the cap, so that the next few builds do not each collect again.


def max_size() -> int:
    return parse_size(os.environ.get("BUILDKIT_MAX_SIZE") or DEFAULT_MAX_SIZE, "BUILDKIT_MAX_SIZE")


def _live_records(store: Store, roots: Iterable[str | None]) -> Iterator[str]:
    """Each checkout's labelled builds, the latest of each profile, and what it would load now."""
    for root in filter(None, roots):
        project = Project(root, store)
        records = list(project.records())
        labelled = labels(project).values()
        yield from (record.path for record in records if record.id in labelled)
        latest = {record.document["request"]["profile"]: record for record in reversed(records)}
        for profile, record in latest.items():
            if os.path.isdir(project.layout(profile).tree or ""):
                yield record.path
        if last := project.last_record():
            yield last.path
            with suppress(BuildkitError):  # Its settings may be broken at the moment.
                for manifest in last.manifests:
                    if verdict := judge_target(project, manifest["target"]):
                        yield verdict.record.path


def collect_garbage(
    store: Store, size: int, age: float, dry_run: bool = False, wait: bool = True
) -> Collected | None:
    """None if a build is running and `wait` is not set."""
    from buildkit.store.collect import checkouts, collect  # Most builds never get this far.

    store.create()
    with locked(store, IN_USE, wait=wait) as taken:
        if not taken:
            return None
        live = _live_records(store, checkouts(store).values())
        collected = collect(store, live, size, age, dry_run)
        if not dry_run:
            documents.write_bytes(store.path("size"), b"%d\n" % collected.after)
        return collected


def after_adding(store: Store) -> None:
    """Call this holding no lock. The store's size is kept as a sum, so that no build walks it."""
    if not store.bytes_added:
        return
    with locked(store, "size"):
        size = store.bytes_added
        with suppress(OSError, ValueError):
            size += int(documents.read_bytes(store.path("size")))
        documents.write_bytes(store.path("size"), b"%d\n" % size)
    store.bytes_added = 0
    if size > max_size():
        collect_garbage(store, int(max_size() * _LOW_WATER), float("inf"), wait=False)
