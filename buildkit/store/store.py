"""The store's folder, its blobs, and documents that are named by their own digest.

Every file appears by a rename, and is checked against its digest when it is read. Damage is
therefore a miss, noted in `Store.damage`, and never a wrong answer.

A large table in a document is stored in parts, cut where its keys say, so that the next document
shares all but the parts that differ:

    {version: "parts-1", document: the rest of it, parts: {field: [digests under parts/]}}
"""

from __future__ import annotations

import os
from binascii import crc32

from buildkit.base import documents
from buildkit.base.errors import BuildkitError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from buildkit.base.documents import Document

VERSION = 1
_IN_PARTS = "parts-1"
_ENTRIES_PER_PART = 200  # On average.
_NOWHERE = "/dev/null/buildkit"  # For a user with no home, as in a container: it is always empty.


def default_folder() -> str:
    if chosen := os.environ.get("BUILDKIT_STORE"):
        return chosen
    caches = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    return next((f"{cache}/buildkit" for cache in caches if cache.startswith("/")), _NOWHERE)


def newest_first(*folders: str) -> list[str]:
    """The paths of the documents in `folders`, most recently used first."""
    dated = []
    for folder in folders:
        try:
            with os.scandir(folder) as entries:
                dated += [(e.stat().st_mtime_ns, e.path) for e in entries if e.name[-5:] == ".json"]
        except (FileNotFoundError, NotADirectoryError):
            continue
    return [path for _, path in sorted(dated, reverse=True)]


def mark_used(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.utime(path)
    except OSError:
        pass  # A read-only store still answers.


def cut(keys: list[str], average: int) -> list[list[str]]:
    """Runs of keys. Adding or removing a key changes only the run that it is in."""
    runs: list[list[str]] = [[]]
    for key in keys:
        if runs[-1] and crc32(key.encode(errors="surrogatepass")) % average == 0:
            runs.append([])
        runs[-1].append(key)
    return runs


class Store:
    def __init__(self, folder: str | None = None) -> None:
        self.folder = os.path.realpath(os.path.expanduser(folder or default_folder()))
        self.home = f"{self.folder}/v{VERSION}"
        self.damage: list[str] = []
        self.bytes_added = 0
        self._tables: dict[str, Document] = {}
        self.last_steps: tuple[str, list[Document]] = "", []  # Large, so only one list is kept.

    def path(self, *parts: str) -> str:
        return "/".join((self.home, *parts))

    def project_folder(self, root: str) -> str:
        return self.path("projects", documents.digest_value(root)[:24])

    def place_of(self, root: str) -> str:
        """Where to note the path of a folder, so that it is known again under another."""
        return self.path("ran", f"place-{os.stat(root).st_ino if os.path.isdir(root) else 0}")

    def create(self) -> None:
        self._tables = {}  # A long-lived caller may have seen some of them collected since.
        try:
            os.makedirs(self.path("tmp"), exist_ok=True)
            os.close(os.open(self.path("lock"), os.O_RDWR | os.O_CREAT, 0o666))
        except OSError as error:
            raise BuildkitError(
                f"cannot write to the store, {self.folder}",
                "you have no home folder" if self.folder == _NOWHERE else error.strerror or "",
                "set BUILDKIT_STORE to a folder that you can write to",
            ) from None

    def note_damage(self, path: str) -> None:
        self.damage.append(path)
        if os.access(os.path.dirname(path), os.W_OK):
            documents.discard(path)

    def blob_path(self, digest: str) -> str:
        return f"{self.home}/blobs/{digest[:2]}/{digest}"

    def part_path(self, digest: str) -> str:
        return f"{self.home}/parts/{digest[:2]}/{digest}"

    def put(self, data: bytes, as_part: bool = False) -> str:
        digest = documents.digest_bytes(data)
        path = self.part_path(digest) if as_part else self.blob_path(digest)
        if self._read_checked(path, digest) is None:
            documents.write_bytes(path, data, 0o444)
            self.bytes_added += len(data)
        return digest

    def get(self, digest: str) -> bytes | None:
        is_digest = len(digest) == 64 and digest.isalnum()
        return self._read_checked(self.blob_path(digest), digest) if is_digest else None

    def _read_checked(self, path: str, digest: str) -> bytes | None:
        try:
            data = documents.read_bytes(path)
        except OSError:
            return None
        if documents.digest_bytes(data) != digest:
            self.note_damage(path)
            return None
        return data

    def put_file(self, path: str, digest: str) -> bool:
        """Stores a file of any size. False if its content is no longer `digest`."""
        stored = copy_checked(path, self.blob_path(digest), digest, 0o444)
        self.bytes_added += os.path.getsize(self.blob_path(digest)) if stored else 0
        return stored

    def share(self, path: str, digest: str) -> bool:
        """Makes the blob, if there is one, a second name for a checked copy in the store."""
        blob = self.blob_path(digest)
        try:
            if os.stat(blob).st_nlink > 1:
                return False
            os.link(path, temporary := documents.temporary_name(blob))
            os.replace(temporary, blob)
        except OSError:
            return False
        return True

    def get_file(self, digest: str, path: str, mode: int) -> bool:
        blob = self.blob_path(digest)
        if not os.path.exists(blob):
            return False
        if not copy_checked(blob, path, digest, mode):
            self.note_damage(blob)
            return False
        return True

    def put_table(self, table: Document) -> str:
        """Stores a table that many steps share, such as the system headers that they read."""
        data = documents.encode(table)
        digest = documents.digest_bytes(data)
        if digest not in self._tables:
            self._tables[self.put(data)] = table
        return digest

    def get_table(self, digest: str) -> Document | None:
        if digest not in self._tables:
            data = self.get(digest)
            if data is None:
                return None
            self._tables[digest] = documents.decode(data)
        return self._tables[digest]

    def add_document(self, folder: str, document: Document) -> str:
        """Adds a document to `folder` under its own digest, and returns its path."""
        parts = {
            field: [
                self.put(documents.encode({key: table[key] for key in run}), as_part=True)
                for run in cut(sorted(table), _ENTRIES_PER_PART)
            ]
            for field in ("sources", "system")
            if isinstance(table := document.get(field), dict) and len(table) > _ENTRIES_PER_PART
        }
        if parts:
            rest = {field: value for field, value in document.items() if field not in parts}
            document = {"version": _IN_PARTS, "document": rest, "parts": parts}
        data = documents.encode(document)
        path = f"{folder}/{documents.digest_bytes(data)}.json"
        documents.write_bytes(path, data, 0o444)
        self.bytes_added += len(data)
        return path

    def read_document(self, path: str, version: int) -> Document | None:
        document = self.read_with_parts(path)[0]
        return document if document.get("version") == version else None

    def read_with_parts(self, path: str) -> tuple[Document, list[str]]:
        """The document, which is empty if any of it is lost, and the paths of its parts."""
        data = self._read_checked(path, os.path.basename(path).removesuffix(".json"))
        stored = documents.decode(data) if data else {}
        if stored.get("version") != _IN_PARTS:
            return stored, []
        document, paths = stored["document"], []
        for field, digests in stored["parts"].items():
            table = document[field] = {}
            for digest in digests:
                paths.append(self.part_path(digest))
                if (part := self._read_checked(paths[-1], digest)) is None:
                    return {}, paths
                table.update(documents.decode(part))
        return document, paths

    def documents_in(self, folder: str, version: int) -> Iterator[tuple[str, Document]]:
        for path in newest_first(folder):
            if document := self.read_document(path, version):
                yield path, document


def copy_checked(source: str, destination: str, digest: str, mode: int) -> bool:
    """Puts a copy in place in one move, but only if the bytes copied have this digest."""
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    temporary = documents.temporary_name(destination)
    documents.discard(temporary)
    try:
        with (
            open(source, "rb", buffering=0) as original,
            open(os.open(temporary, os.O_WRONLY | os.O_CREAT, mode), "wb") as copy,
        ):
            seen = documents.hasher(os.fstat(original.fileno()).st_size)
            while block := original.read(1 << 18):
                seen.update(block)
                copy.write(block)
        if seen.hexdigest() == digest:
            os.replace(temporary, destination)
    except OSError as error:
        error.filename = error.filename or destination
        raise
    finally:
        documents.discard(temporary)
    return seen.hexdigest() == digest
