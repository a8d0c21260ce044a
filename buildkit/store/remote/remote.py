"""A connection to the shared cache, for one command. Safe to share between threads.

    v1/units/<key>              sealed results of one step, a line each, newest first
    v1/artifacts/<fingerprint>  a sealed parcel
    v1/blobs/<digest>.<n>       the nth piece of a file

Each object is one zstd frame. Nothing is listed, locked or deleted, so a server needs only GET,
HEAD and PUT. Two writers of one key can lose a line, which is a miss. Files go before the documents
that name them.

Version 1: first format.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import file_digest

from buildkit.base import documents
from buildkit.base.results import Artifact
from buildkit.store import artifacts
from buildkit.store.remote.errors import Unavailable
from buildkit.store.remote.location import Location, read_seconds
from buildkit.store.remote.parcels import Blob, Parcel
from buildkit.store.remote.seals import (
    LARGEST_DOCUMENT,
    Keys,
    Refused,
    Untrusted,
    is_whole,
)
from buildkit.store.remote.sent import is_read_only
from buildkit.store.remote.transport import Transport, Workers
from buildkit.store.store import Store

PIECE = 2 << 20
_DEFAULT_TIMEOUT = 5.0
_MOST_RESULTS = 16  # For one key.


class Missing(Exception):
    """The remote lacks a file, as it will once old objects expire."""


def _pieces(blob: Blob) -> list[tuple[str, int, int]]:
    """Each piece's name, offset and size."""
    return [
        (f"blobs/{blob.digest}.{at // PIECE}", at, min(PIECE, blob.size - at))
        for at in range(0, blob.size, PIECE)
    ]


class Remote:
    """Raises UsageError for bad settings, and Unavailable if the extra is not installed."""

    def __init__(self, store: Store, environment: Mapping[str, str]) -> None:
        self.store = store
        location = Location(environment, is_read_only())
        timeout = read_seconds(environment, "BUILDKIT_REMOTE_TIMEOUT") or _DEFAULT_TIMEOUT
        self.transport = Transport(location, timeout)
        location.check_installed()
        self.keys = Keys(environment)
        self.warning = ""  # The first trouble. There is never a second warning.
        self.writable = not is_read_only()
        self._saw_damage = False
        # Apart, so that no fetch queues behind uploads, and no sender waits for its own pool.
        self._downloads, self._uploads, self._senders = Workers(16), Workers(6), Workers(6)
        self._sending: list[Future[None]] = []
        self._files: dict[tuple[str, bool], list[Future[None]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def tolerating(self, what: str) -> Iterator[None]:
        """Turns any failure to fetch `what` into a miss, and perhaps the one warning."""
        try:
            yield
        except Missing:
            pass
        except Refused as refusal:
            self._saw_damage |= not isinstance(refusal, Untrusted)
            self._warn(f"the shared cache's entry for {what} {refusal}, and was not used")
        except Unavailable as error:
            self.transport.lost = error
            self._warn(f"the shared cache {error}; building without it")

    def _warn(self, text: str) -> None:
        self.warning = self.warning or f"warning: {text}"

    def _lines(self, name: str) -> list[bytes]:
        data = self.transport.get(name, LARGEST_DOCUMENT)
        return data.split(b"\n", _MOST_RESULTS)[:_MOST_RESULTS] if data else []

    def fetch_lines(self, name: str) -> list[bytes]:
        return self.transport.wait([self._downloads.submit(partial(self._lines, name))])[0]

    def fetch_files(self, files: Mapping[str, Blob]) -> None:
        """Writes each path. Sizes are checked here; the caller checks the digests."""

        def fetch(path: str, name: str, at: int, size: int) -> None:
            data = self.transport.get(name, size)
            if data is None:
                raise Missing
            if len(data) != size:
                raise Refused("is damaged")
            with open(path, "r+b") as file:
                file.seek(at)
                file.write(data)

        for path in files:
            documents.write_bytes(path, b"")
        self.transport.wait(
            self._downloads.submit(partial(fetch, path, *piece))
            for path, blob in files.items()
            for piece in _pieces(blob)
        )

    def fetch_artifact(self, fingerprint: str) -> tuple[Artifact, str]:
        """Adds it to the store. Returns it, and its checked signer if it has one."""
        lines = self.fetch_lines(f"artifacts/{fingerprint}")
        if not lines:
            raise Missing
        parcel, signer = Parcel.unsealed(self.keys, lines[0], fingerprint)

        def unpack(folder: str) -> None:
            self.fetch_files({f"{folder}/{name}": blob for name, blob in parcel.files.items()})

        return parcel.install(self.store, unpack), signer

    def send_result(self, key: str, line: bytes, files: Mapping[str, Blob]) -> None:
        def merged(present: list[bytes]) -> list[bytes]:
            lines = [] if line in present else [line, *filter(is_whole, present)][:_MOST_RESULTS]
            while sum(map(len, lines)) + len(lines) > LARGEST_DOCUMENT:
                lines.pop()
            return lines

        self._send(f"units/{key}", files, merged)

    def send_artifact(self, manifest: documents.Document) -> None:
        parcel = Parcel.of(self.store, manifest)
        folder = artifacts.folder_of(self.store, parcel.fingerprint)

        def merged(present: list[bytes]) -> list[bytes]:
            # The copy that is there may carry a signature that ours would lack.
            with suppress(Refused, IndexError):
                Parcel.unsealed(self.keys, present[0], parcel.fingerprint)
                return []
            return [parcel.sealed(self.keys)]

        files = {f"{folder}/{name}": blob for name, blob in parcel.files.items()}
        self._send(f"artifacts/{parcel.fingerprint}", files, merged)

    def _send(
        self, name: str, files: Mapping[str, Blob], merged: Callable[[list[bytes]], list[bytes]]
    ) -> None:
        """In the background: the files at these paths, then the object's new lines, if any."""

        def task() -> None:
            for upload in [u for path, blob in files.items() for u in self._upload(path, blob)]:
                upload.result()
            try:
                present = self._lines(name)
            except Refused:
                present = []
            if self.writable and (lines := merged(present)):
                self.transport.put(name, b"\n".join(lines))

        self._sending.append(self._senders.submit(partial(self._while_writable, task)))

    def _while_writable(self, task: Callable[[], None]) -> None:
        try:
            if self.writable:
                task()
        except Unavailable as error:
            self.writable = False  # Credentials that only read still serve for that.
            self._warn(f"the shared cache {error}; nothing more is sent to it")
        except (OSError, Missing):
            pass  # The local copy was collected or is damaged, so there is nothing to send.

    def _upload(self, path: str, blob: Blob) -> list[Future[None]]:
        """Once damage has been seen, an object's presence is no reason to leave it alone."""
        replace = self._saw_damage

        def upload(name: str, at: int, size: int) -> None:
            if self.writable and (replace or not self.transport.has(name)):
                with open(path, "rb") as file:
                    self.transport.put(name, os.pread(file.fileno(), size, at))

        with open(path, "rb") as file:
            if file_digest(file, "sha256").hexdigest() != blob.digest:
                raise Missing
        with self._lock:
            if (blob.digest, replace) not in self._files:
                self._files[blob.digest, replace] = [
                    self._uploads.submit(partial(upload, *piece)) for piece in _pieces(blob)
                ]
            return self._files[blob.digest, replace]

    def flush(self) -> bool:
        """Waits for the uploads. Whether everything was sent."""
        with self.tolerating("an upload"):
            self.transport.wait(self._sending)
        self._sending = []
        return self.writable and not self.transport.lost

    def close(self) -> None:
        self.writable = False
        for workers in (self._downloads, self._uploads, self._senders):
            workers.close()
        self.transport.close()
