"""What the store knows about one checkout: its build records, and which build was the last.

    record = {version, time, commit, request, targets, toolchain, remark, artifacts, warnings,
              sources: facts, system: facts, steps: blob, tables: [the blobs that those need],
              listings: {each CMakeLists.txt that was only run: a digest of its commands}}
    steps  = {steps: [{kind, source, output, command, sources: facts, system: blob,
                       outputs: {name: digest}, entry: its file under units/}]}
             or {parts: [blobs, each such a document for a run of the steps, deflated]}
    made/<fingerprint> = a line for each record that has it: its path from the project's folder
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
from buildkit.store.store import Store, cut, mark_used, newest_first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from buildkit.base.documents import Document
    from buildkit.observe.facts import Facts

VERSION = 1
_STEPS_PER_PART = 64  # On average.


def record_id(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def put_steps(store: Store, texts: dict[str, bytes]) -> tuple[str, list[str]]:
    """Stores encoded steps, by name. Returns their blob, and those of its parts."""
    import zlib

    def joined(names: list[str]) -> bytes:
        return b'{"steps":[%b]}' % b",".join(texts[name] for name in names)

    if len(texts) <= _STEPS_PER_PART:
        return store.put(joined(list(texts))), []
    # Deflating all of them again would take longer than the rest of a small edit.
    known = documents.read_cache(saved := store.path("ran", documents.digest_value(list(texts))))
    parts = {}
    for text in map(joined, cut(list(texts), _STEPS_PER_PART)):
        part = known.get(digest := documents.digest_bytes(text), "")
        parts[digest] = part if store.get(part) else store.put(zlib.compress(text, 1))
    documents.write_cache(saved, parts)
    return store.put(documents.encode({"parts": list(parts.values())})), list(parts.values())


def get_steps(store: Store, blob: str) -> list[Document] | None:
    if store.last_steps[0] != blob:
        import zlib

        table = documents.decode(store.get(blob) or b'{"parts":[""]}')
        steps = table.get("steps", [])
        for part in map(store.get, table.get("parts", ())):
            if part is None:
                return None
            steps += documents.decode(zlib.decompress(part))["steps"]
        store.last_steps = blob, steps
    return store.last_steps[1]


def amend_first_step(record: Record, sources: Facts) -> Document | None:
    """The `steps` and `tables` of a record whose first step has these facts. None if it is lost."""
    import zlib

    store, old = record.store, record.document["steps"]
    if (stored := store.get(old)) is None:
        return None
    parts = documents.decode(stored).get("parts", [])
    if (first := store.get(parts[0]) if parts else stored) is None:
        return None
    table = documents.decode(zlib.decompress(first) if parts else first)
    table["steps"][0]["sources"].update(sources)
    text, tables = documents.encode(table), set(record.document["tables"]) - {old, *parts[:1]}
    if parts:
        tables.add(part := store.put(zlib.compress(text, 1)))
        text = documents.encode({"parts": [part, *parts[1:]]})
    return {"steps": (blob := store.put(text)), "tables": sorted({*tables, blob})}


class Record:
    """One successful build. `document` holds the rest of the fields listed above."""

    def __init__(self, store: Store, path: str, document: Document) -> None:
        self.store, self.path, self.document = store, path, document
        self.id = record_id(path)
        self.sources: Facts = document["sources"]
        self.system: Facts = document["system"]
        self.manifests: list[Document] = document["artifacts"]

    @property
    def command(self) -> str:
        """The user's command line, for a build under `buildkit run`."""
        return str(self.document["request"].get("command", ""))

    def manifest(self, target: str) -> Document | None:
        return next((m for m in self.manifests if m["target"] == target), None)

    def artifact(self, manifest: Document) -> Artifact:
        path = artifacts.file_to_run(self.store, manifest)
        return Artifact(manifest["target"], path, manifest["fingerprint"])

    def steps(self) -> list[Document] | None:
        """Configure first, then every step. A manifest's `steps` are indexes into this list."""
        return get_steps(self.store, self.document["steps"])

    def is_whole(self, digests: Digests) -> bool:
        """Whether the store still has all that a verdict on it needs."""
        tables = self.document.get("tables", [self.document["steps"]])
        return all(digests.file(self.store.blob_path(digest)) == digest for digest in tables)


class Project:
    def __init__(self, root: str, store: Store | None = None) -> None:
        self.root = os.path.realpath(root)
        self.store = store or Store()
        self.folder = self.store.project_folder(self.root)
        is_new = not os.access(f"{self.folder}/builds", os.F_OK)
        signs = (f"{self.root}/{TREES}", self.store.place_of(self.root)) if is_new else ()
        if any(os.access(sign, os.F_OK) for sign in signs):
            from buildkit.store import moves

            moves.adopt(self.store, self.root)
        self.digests = Digests(f"{self.folder}/digests")

    def request(self, options: settings.Options) -> settings.Request:
        loaded = settings.load_settings(self.root, f"{self.folder}/settings")
        return settings.Request(loaded, options)

    def layout(self, profile: str) -> Layout:
        ours = not settings.is_installed(self.root) and os.access(self.root, os.W_OK)
        trees = f"{self.root}/{TREES}" if ours else f"{self.folder}/trees"
        return Layout(self.root, os.path.realpath(f"{trees}/{profile.replace('/', '%2F')}"))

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

    def add_record(self, line: str, document: Document) -> Record:
        """`line` names one way of building: a request's key, or a command under `buildkit run`."""
        from buildkit.store import moves

        moves.note_place(self.store, self.root)
        document = {**document, "version": VERSION}
        path = self.store.add_document(f"{self.folder}/builds/{line}", document)
        self._index(record := Record(self.store, path, document))
        return record

    def _index(self, record: Record) -> None:
        os.makedirs(f"{self.folder}/made", exist_ok=True)
        for fingerprint in {manifest["fingerprint"] for manifest in record.manifests}:
            with open(f"{self.folder}/made/{fingerprint}", "ab", buffering=0) as lines:
                lines.write(b"\n" + os.fsencode(record.path[len(self.folder) + 1 :]))

    def records_with(self, fingerprint: str) -> Iterator[Record]:
        """The builds that made it, most recently used first."""
        made = f"{self.folder}/made"
        if not fingerprint.isalnum() or not os.path.isdir(f"{self.folder}/builds"):
            return iter(())
        try:
            if not os.path.exists(f"{made}/whole"):  # The first release kept no index.
                for record in self.records():
                    self._index(record)
                documents.write_bytes(f"{made}/whole", b"")
            has_any = os.path.exists(f"{made}/{fingerprint}")
            names = documents.read_bytes(f"{made}/{fingerprint}").split() if has_any else []
            paths = filter(os.path.isfile, {f"{self.folder}/{os.fsdecode(name)}" for name in names})
            found = map(self.read_record, sorted(paths, key=os.path.getmtime, reverse=True))
            records: Iterator[Record] = filter(None, found)
        except OSError:
            records = self.records()
        return (r for r in records if any(m["fingerprint"] == fingerprint for m in r.manifests))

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

    def latest_record(self) -> Record | None:
        """The last build of any driver."""
        newest = next(self.records(), None)
        return newest if newest and newest.command else self.last_record()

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
