"""What the store knows about one checkout: its build records, and which build was the last.

    record = {version, time, commit, request, targets, toolchain, remark, artifacts, warnings,
              sources: facts, system: facts, steps: blob}
    steps  = {steps: [{kind, source, output, command, sources: facts, system: blob,
                       outputs: {name: digest}, entry: its file under units/}]}
    last   = {version, root, options, record}

Records belong to one folder. A CMake project can read its own path in ways that nothing observes,
so another copy configures for itself, and shares only the units.

Version 1: first format.
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.base.digests import Digests
from buildkit.base.results import Artifact
from buildkit.project import settings
from buildkit.project.layout import TREES, Layout
from buildkit.store import artifacts
from buildkit.store.store import Store, mark_used, newest_first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from buildkit.base.documents import Document
    from buildkit.observe.facts import Facts

VERSION = 1


def record_id(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


class Record:
    """One successful build. `document` holds the rest of the fields listed above."""

    def __init__(self, store: Store, path: str, document: Document) -> None:
        self.store, self.path, self.document = store, path, document
        self.id = record_id(path)
        self.sources: Facts = document["sources"]
        self.system: Facts = document["system"]
        self.manifests: list[Document] = document["artifacts"]

    def manifest(self, target: str) -> Document | None:
        return next((m for m in self.manifests if m["target"] == target), None)

    def artifact(self, manifest: Document) -> Artifact:
        folder = artifacts.folder_of(self.store, manifest["fingerprint"])
        return Artifact(manifest["target"], f"{folder}/{manifest['file']}", manifest["fingerprint"])

    def steps(self) -> list[Document] | None:
        """Configure first, then every step. A manifest's `steps` are indexes into this list."""
        table = self.store.get_table(self.document["steps"])
        return table["steps"] if table else None


class Project:
    def __init__(self, root: str, store: Store | None = None) -> None:
        self.root = os.path.realpath(root)
        self.store = store or Store()
        self.folder = self.store.path("projects", documents.digest_value(self.root)[:24])
        self.digests = Digests(f"{self.folder}/digests")

    def request(self, options: settings.Options) -> settings.Request:
        loaded = settings.load_settings(self.root, f"{self.folder}/settings")
        return settings.Request(loaded, options)

    def layout(self, profile: str) -> Layout:
        ours = not settings.is_installed(self.root) and os.access(self.root, os.W_OK)
        trees = f"{self.root}/{TREES}" if ours else f"{self.folder}/trees"
        return Layout(self.root, os.path.realpath(f"{trees}/{profile}"))

    def record_paths(self, request: settings.Request) -> list[str]:
        return newest_first(f"{self.folder}/builds/{request.key}")

    def records(self, request: settings.Request | None = None) -> Iterator[Record]:
        """The builds of one request, or of all, most recently used first."""
        builds = f"{self.folder}/builds"
        if request:
            paths = self.record_paths(request)
        else:
            keys = os.listdir(builds) if os.path.isdir(builds) else []
            paths = newest_first(*(f"{builds}/{key}" for key in keys))
        return filter(None, map(self.read_record, paths))

    def read_record(self, path: str) -> Record | None:
        document = self.store.read_document(path, VERSION)
        return Record(self.store, path, document) if document else None

    def add_record(self, request: settings.Request, document: Document) -> Record:
        document = {**document, "version": VERSION}
        path = self.store.add_document(f"{self.folder}/builds/{request.key}", document)
        return Record(self.store, path, document)

    def _last(self) -> Document:
        return documents.read(f"{self.folder}/last.json", VERSION) or {}

    def last_options(self) -> settings.Options | None:
        """What the last successful build was asked for."""
        try:
            return settings.Options(**self._last()["options"])
        except (KeyError, TypeError):
            return None

    def last_record(self) -> Record | None:
        name = self._last().get("record")
        return self.read_record(f"{self.folder}/{name}") if name else None

    def set_last(self, request: settings.Request, record: Record) -> None:
        mark_used(record.path)
        last = {
            "version": VERSION,
            "root": self.root,
            "options": vars(request.options),
            "record": record.path[len(self.folder) + 1 :],
        }
        if last != self._last() and os.access(self.folder, os.W_OK):
            documents.write(f"{self.folder}/last.json", last)
