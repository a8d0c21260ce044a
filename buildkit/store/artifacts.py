"""Artifacts: read-only folders, named by a fingerprint, that appear whole or not at all.

    manifest.json = {version, fingerprint, target, file, files: {name: digest}, archs, units}

A target with plugins or data also has a bundle: an artifact that is named by its content, whose
`files` lie in folders, and whose `links` give the targets of its links to folders.

Version 1: first format.
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.store.store import copy_checked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.digests import Digests
    from buildkit.base.documents import Document
    from buildkit.store.store import Store

VERSION = 1
MANIFEST = "manifest.json"


def folder_of(store: Store, fingerprint: str) -> str:
    return store.path("artifacts", fingerprint)


def file_to_run(store: Store, manifest: Document) -> str:
    chosen = manifest.get("bundle", manifest)
    return f"{folder_of(store, chosen['fingerprint'])}/{chosen['file']}"


def read_manifest(store: Store, fingerprint: str) -> Document | None:
    manifest = documents.read(f"{folder_of(store, fingerprint)}/{MANIFEST}", VERSION)
    whole = manifest and isinstance(manifest.get("files"), dict) and "file" in manifest
    return manifest if manifest and whole and manifest.get("fingerprint") == fingerprint else None


def damaged_files(store: Store, digests: Digests, manifest: Document) -> list[str]:
    """The paths that differ from `manifest`, or from a build record's copy of it."""
    folder = folder_of(store, manifest["fingerprint"])
    files = manifest["files"].items()
    damaged = [name for name, digest in files if digests.file(f"{folder}/{name}") != digest]
    if not damaged and not os.access(f"{folder}/{manifest['file']}", os.X_OK):
        damaged = [manifest["file"]]
    stored = read_manifest(store, manifest["fingerprint"])
    if stored is None or any(stored["files"].get(name) != digest for name, digest in files):
        damaged.append(MANIFEST)
    damaged += [
        name for name in manifest.get("links", ()) if not os.path.islink(f"{folder}/{name}")
    ]
    bundled = damaged_files(store, digests, manifest["bundle"]) if "bundle" in manifest else []
    return [*(f"{folder}/{name}" for name in damaged), *bundled]


def publish(store: Store, digests: Digests, manifest: Document, sources: dict[str, str]) -> None:
    """Makes the artifact that `manifest` describes, from the files at `sources`."""
    import shutil
    import tempfile

    from buildkit.store.locks import locked

    folder = folder_of(store, manifest["fingerprint"])
    with locked(store, folder):
        if not damaged_files(store, digests, manifest):
            return
        present = read_manifest(store, manifest["fingerprint"])
        if present and not damaged_files(store, digests, present):
            # Two archives of the same objects share a fingerprint, and so a folder.
            sources = {**{name: f"{folder}/{name}" for name in present["files"]}, **sources}
            manifest = {**present, "files": {**present["files"], **manifest["files"]}}
        elif os.path.isdir(folder) and folder not in store.damage:
            store.damage.append(folder)
        staging = tempfile.mkdtemp(dir=store.path("tmp"))
        try:
            for name, digest in manifest["files"].items():
                if not copy_checked(sources[name], f"{staging}/new/{name}", digest, 0o555):
                    raise BuildFailed(
                        f"cannot publish {manifest['target']}",
                        f"{sources[name]} changed after it was linked",
                        "run `buildkit build` again",
                    )
                if name != manifest["file"] or not store.share(f"{staging}/new/{name}", digest):
                    store.bytes_added += os.path.getsize(sources[name])
            for name, target in manifest.get("links", {}).items():
                os.makedirs(os.path.dirname(f"{staging}/new/{name}"), exist_ok=True)
                os.symlink(target, f"{staging}/new/{name}")
            text = documents.encode({**manifest, "version": VERSION})
            documents.write_bytes(f"{staging}/new/{MANIFEST}", text, 0o444)
            os.makedirs(os.path.dirname(folder), exist_ok=True)
            if os.path.lexists(folder):
                os.rename(folder, f"{staging}/old")
            os.rename(f"{staging}/new", folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
