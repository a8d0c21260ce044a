"""Lets a project keep its log and labels when its folder is renamed or moved."""

from __future__ import annotations

import os
from contextlib import suppress

from buildkit.base import documents
from buildkit.project.layout import TREES
from buildkit.store.locks import locked
from buildkit.store.store import Store

_KEPT = ("labels.json", "seen")
_MARKS = 16


def _marks(root: str) -> list[str]:
    """Those of the folder's oldest entries. Its inode alone may have passed to another folder."""
    entries = [(entry.stat(follow_symlinks=False), entry.name) for entry in os.scandir(root)]
    entries.sort(key=lambda entry: entry[0].st_mtime_ns)
    return [f"{status.st_ino} {status.st_mtime_ns} {name}" for status, name in entries[:_MARKS]]


def note_place(store: Store, root: str) -> None:
    with suppress(OSError):
        documents.write_cache(store.place_of(root), {"root": root, "marks": _marks(root)})


def _former_roots(store: Store, root: str) -> set[str]:
    """A folder keeps its inode. On another disk, its work tree still says where it was made."""
    found, place = set(), documents.read_cache(store.place_of(root))
    if place and not os.path.isdir(place["root"]) and set(place["marks"]) & set(_marks(root)):
        found.add(place["root"])
    for profile in os.listdir(f"{root}/{TREES}") if os.path.isdir(f"{root}/{TREES}") else ():
        with suppress(OSError):
            text = os.fsdecode(documents.read_bytes(f"{root}/{TREES}/{profile}/CMakeCache.txt"))
            tree = text.partition("\nCMAKE_CACHEFILE_DIR:INTERNAL=")[2].partition("\n")[0]
            found.add(tree.rpartition(f"/{TREES}/")[0])
    # A copy leaves its original where it was. A link may stand in for a folder that was moved.
    return {
        former
        for former in found - {"", root}
        if not os.path.isdir(f"{former}/{TREES}") or os.path.realpath(former) == root
    }


def adopt(store: Store, root: str) -> None:
    """The builds go under other keys, since they may name the old folder and must not be reused."""
    new = store.project_folder(root)
    with suppress(OSError):  # A store that cannot be written keeps them where they are.
        for old in map(store.project_folder, _former_roots(store, root)):
            if not os.path.isdir(f"{old}/builds"):
                continue  # They have moved on already.
            with locked(store, old):
                for key in os.listdir(f"{old}/builds"):
                    os.renames(
                        f"{old}/builds/{key}", f"{new}/builds/{key[:24]}-{old[-8:]}{key[24:]}"
                    )
                for name in _KEPT:
                    if os.path.exists(f"{old}/{name}") and not os.path.exists(f"{new}/{name}"):
                        os.rename(f"{old}/{name}", f"{new}/{name}")
                if last := documents.read(f"{old}/last.json", 1):
                    record = str(last.get("record"))
                    at = len("builds/") + 24
                    record = f"{record[:at]}-{old[-8:]}{record[at:]}"
                    documents.write(f"{new}/last.json", {**last, "root": root, "record": record})
            note_place(store, root)  # It may move again before its next build.
