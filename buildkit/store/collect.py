"""Trims the store, least recently used first.

Build records, step results and artifacts that no record names are removed one by one; a blob or an
artifact goes with the last of them that refers to it. Collection holds the store alone, so nothing
that a running build has just added can look unreferenced.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from buildkit.base import documents
from buildkit.store import artifacts, projects, units
from buildkit.store.store import Store


@dataclass
class _Item:
    path: str
    used: float
    refers_to: set[str] = field(default_factory=set)  # Paths of blobs and artifacts.
    is_kept: bool = False


@dataclass
class Collected:
    before: int
    after: int
    removed: list[str]


class _Reader(Store):
    def note_damage(self, path: str) -> None:
        """A dry run must delete nothing."""


def size_of(path: str) -> int:
    """A file with two names counts half under each."""
    try:
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            return sum(size_of(entry.path) for entry in os.scandir(path))
    except (FileNotFoundError, NotADirectoryError):
        return 0
    return status.st_size // max(status.st_nlink, 1)


def _find(store: Store, pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(store.home)}/{pattern}")


def _steps(store: Store, record: documents.Document) -> list[documents.Document]:
    return projects.get_steps(store, record["steps"]) or []


def _items(store: Store) -> Iterator[_Item]:
    results = [path for kind in units.KINDS for path in _find(store, f"{kind}/*/*/*.json")]
    for path in [*results, *_find(store, "projects/*/*/*/*.json")]:
        document, parts = store.read_with_parts(path)
        item, blobs = _Item(path, os.path.getmtime(path), set(parts)), []
        if not path.startswith(store.path("projects")):
            if document.get("version") == units.VERSION:
                blobs = [
                    document.get("system"),
                    *(o["digest"] for o in document["outputs"].values()),
                ]
        elif path.split("/")[-3] != "builds":
            item.is_kept = True  # Its owner keeps only the latest few.
        elif document.get("version") == projects.VERSION:
            blobs = [value for fact, value in document["sources"].items() if fact[:5] == "file:"]
            blobs += document.get("tables") or [
                document["steps"],
                *(step["system"] for step in _steps(store, document)),
            ]
            for manifest in document["artifacts"]:
                for each in (manifest, manifest.get("bundle", manifest)):
                    item.refers_to.add(artifacts.folder_of(store, each["fingerprint"]))
        item.refers_to.update(store.blob_path(digest) for digest in blobs if digest)
        yield item


def artifacts_in_use(store: Store) -> set[str]:
    """The artifacts that a process of ours has mapped, or has open."""
    pattern = re.compile(re.escape(os.fsencode(store.path("artifacts"))) + rb"/[0-9a-f]{64}")
    found = set()
    for process in glob.glob("/proc/[0-9]*"):
        with suppress(OSError):
            found.update(pattern.findall(documents.read_bytes(f"{process}/maps")))
            for descriptor in os.listdir(f"{process}/fd"):
                with suppress(OSError):
                    found.update(
                        pattern.findall(os.fsencode(os.readlink(f"{process}/fd/{descriptor}")))
                    )
    return set(map(os.fsdecode, found))


def _with_their_steps(store: Store, records: Iterable[str]) -> set[str]:
    kept = set()
    for path in records:
        if record := store.read_document(path, projects.VERSION):
            entries = (step.get("entry") for step in _steps(store, record))
            kept |= {path, *(store.path(entry) for entry in entries if entry)}
    return kept


def collect(
    store: Store, live_records: Iterable[str], max_size: int, max_age: float, dry_run: bool = False
) -> Collected:
    """Call this holding the IN_USE lock alone. `max_age` is in seconds since the last use."""
    store = _Reader(store.folder)
    in_use = artifacts_in_use(store)
    items = list(_items(store))
    kept = _with_their_steps(store, live_records) | in_use
    kept |= {item.path for item in items if item.is_kept or item.refers_to & in_use}
    users = Counter(path for item in items for path in item.refers_to)
    for folder in _find(store, "artifacts/*"):
        if not users[folder]:
            items.append(_Item(folder, os.path.getmtime(folder)))

    doomed = [*_find(store, "tmp/*"), *_find(store, "*/??/*/*.tmp")]
    doomed += _find(store, "projects/*/builds/*/*.tmp")
    shared = [*_find(store, "blobs/*/*"), *_find(store, "parts/*/*")]
    doomed += [path for path in shared if not users[path]]
    oldest = time.time() - max_age
    doomed += [path for path in _find(store, "ran/*") if os.path.getmtime(path) < oldest]
    before = size_of(store.home)
    size = before - sum(map(size_of, doomed))
    for item in sorted(items, key=lambda item: item.used):
        if item.path not in kept and (size > max_size or item.used < oldest):
            users.subtract(item.refers_to)
            freed = [path for path in item.refers_to if not users[path] and os.path.exists(path)]
            doomed += [item.path, *freed]
            size -= sum(map(size_of, (item.path, *freed)))
    if not dry_run:
        for path in doomed:
            _remove(store, path)
        _forget_gone_projects(store)
        _trim_indexes(store)
    return Collected(before, size, doomed)


def _remove(store: Store, path: str) -> None:
    if os.path.isdir(path):
        # Moved aside first, so that a kill leaves no artifact with half of its files.
        os.rename(path, aside := store.path("tmp", "collected-" + os.path.basename(path)))
        shutil.rmtree(aside)
    else:
        documents.discard(path)
        if not path.startswith(store.path("tmp")):
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))


def checkouts(store: Store) -> dict[str, str | None]:
    """Each project folder in the store, with its checkout if that still exists."""
    found: dict[str, str | None] = {}
    for folder in _find(store, "projects/*"):
        root = (documents.read(f"{folder}/last.json", projects.VERSION) or {}).get("root")
        if isinstance(root, str):
            found[folder] = root if os.path.isdir(root) else None
    return found


def _trim_indexes(store: Store) -> None:
    for path in _find(store, "projects/*/made/" + "?" * 64):
        project, names = os.path.dirname(os.path.dirname(path)), documents.read_bytes(path).split()
        left = [name for name in names if os.path.exists(f"{project}/{os.fsdecode(name)}")]
        if not left:
            os.unlink(path)
        elif left != names:
            documents.write_bytes(path, b"\n".join(left))


def _forget_gone_projects(store: Store) -> None:
    for folder, root in checkouts(store).items():
        if root is None and not glob.glob(f"{glob.escape(folder)}/builds/*/*.json"):
            shutil.rmtree(folder, ignore_errors=True)
