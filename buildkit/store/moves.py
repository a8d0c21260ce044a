"""Lets a project keep its log and labels when its folder is renamed or moved."""

from __future__ import annotations

import os
from contextlib import suppress

from buildkit.base import documents
from buildkit.project.layout import TREES
from buildkit.store.locks import locked
from buildkit.store.store import Store

_KEPT = ("labels.json", "seen")


def _former_roots(root: str) -> set[str]:
    """A work tree moves with its project, and CMake has written in it where it was."""
    found = set()
    for profile in os.listdir(f"{root}/{TREES}"):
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
        for old in map(store.project_folder, _former_roots(root)):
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
