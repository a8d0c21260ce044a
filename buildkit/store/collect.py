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


@dataclass
class Collected:
    before: int
    after: int
    removed: list[str]


def _size(path: str) -> int:
    if os.path.isdir(path):
        return sum(_size(entry.path) for entry in os.scandir(path))
    return os.lstat(path).st_size


def _find(store: Store, pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(store.home)}/{pattern}")


def _load(path: str) -> documents.Document | None:
    """A document that is named by its digest. Unlike the store's reader, this deletes nothing."""
    with suppress(OSError):
        data = documents.read_bytes(path)
        if os.path.basename(path).removesuffix(".json") == documents.digest_bytes(data):
            return documents.decode(data)
    return None


def _steps(store: Store, record: documents.Document) -> list[documents.Document]:
    return list((_load(store.blob_path(record["steps"])) or {}).get("steps", []))


def _items(store: Store) -> Iterator[_Item]:
    for path in _find(store, "units/*/*/*.json"):
        digests = []
        if (entry := _load(path)) and entry["version"] == units.VERSION:
            digests = [entry.get("system"), *(each["digest"] for each in entry["outputs"].values())]
        yield _Item(path, os.path.getmtime(path), {store.blob_path(d) for d in digests if d})
    for path in _find(store, "projects/*/builds/*/*.json"):
        item = _Item(path, os.path.getmtime(path))
        if (record := _load(path)) and record["version"] == projects.VERSION:
            texts = [value for fact, value in record["sources"].items() if fact[:5] == "file:"]
            tables = [record["steps"], *(step["system"] for step in _steps(store, record))]
            item.refers_to = {store.blob_path(digest) for digest in (*texts, *tables)}
            item.refers_to |= {
                artifacts.folder_of(store, each["fingerprint"]) for each in record["artifacts"]
            }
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
        if record := _load(path):
            entries = (step.get("entry") for step in _steps(store, record))
            kept |= {path, *(store.path(entry) for entry in entries if entry)}
    return kept


def collect(
    store: Store, live_records: Iterable[str], max_size: int, max_age: float, dry_run: bool = False
) -> Collected:
    """Call this holding the IN_USE lock alone. `max_age` is in seconds since the last use."""
    in_use = artifacts_in_use(store)
    items = list(_items(store))
    kept = _with_their_steps(store, live_records) | in_use
    kept |= {item.path for item in items if item.refers_to & in_use}
    users = Counter(path for item in items for path in item.refers_to)
    for folder in _find(store, "artifacts/*"):
        if not users[folder]:
            items.append(_Item(folder, os.path.getmtime(folder)))

    doomed = [*_find(store, "tmp/*"), *_find(store, "units/*/*/*.tmp")]
    doomed += _find(store, "projects/*/builds/*/*.tmp")
    doomed += [path for path in _find(store, "blobs/*/*") if not users[path]]
    before = _size(store.home)
    size = before - sum(map(_size, doomed))
    oldest = time.time() - max_age
    for item in sorted(items, key=lambda item: item.used):
        if item.path not in kept and (size > max_size or item.used < oldest):
            users.subtract(item.refers_to)
            freed = [path for path in item.refers_to if not users[path] and os.path.exists(path)]
            doomed += [item.path, *freed]
            size -= sum(map(_size, (item.path, *freed)))
    if not dry_run:
        for path in doomed:
            _remove(store, path)
        _forget_gone_projects(store)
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


def _forget_gone_projects(store: Store) -> None:
    for folder, root in checkouts(store).items():
        if root is None and not glob.glob(f"{glob.escape(folder)}/builds/*/*.json"):
            shutil.rmtree(folder, ignore_errors=True)
