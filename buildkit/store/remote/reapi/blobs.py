"""Moves blobs to and from a service's content-addressed storage. Every blob read is checked."""

from __future__ import annotations

import io
import threading
import uuid
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import zstandard

from buildkit.base import documents
from buildkit.store.remote.errors import Fault
from buildkit.store.remote.reapi.protocol import ZSTD, messages
from buildkit.store.remote.reapi.service import Service, code_of, explain
from buildkit.store.remote.seals import is_digest

_CHUNK = 1 << 20
_LARGEST_BATCHED = 64 << 10  # Larger blobs are streamed, which allows compression.
_BATCH_OVERHEAD = 128  # For each blob in a batch.
_MOST_STREAMS = 8


class Content(NamedTuple):
    hash: str
    size: int
    source: bytes | str  # The data, or the path of a file that holds it.

    @staticmethod
    def of(data: bytes) -> Content:
        return Content(sha256(data).hexdigest(), len(data), data)

    @property
    def digest(self) -> Any:
        return messages.Digest(hash=self.hash, size_bytes=self.size)

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else documents.read_bytes(self.source)


class Blobs:
    """Safe to share between threads."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._streams = threading.Semaphore(_MOST_STREAMS)

    def missing(self, contents: Iterable[Content]) -> list[Content]:
        asked = {each.hash: each for each in contents if each.size}  # The empty blob always exists.
        if not asked:
            return []
        request = messages.FindMissingBlobsRequest(blob_digests=[c.digest for c in asked.values()])
        reply = self._service.call("FindMissingBlobs", request)
        absent = {digest.hash for digest in reply.missing_blob_digests}
        return [each for each in asked.values() if each.hash in absent]

    def upload(self, contents: Iterable[Content]) -> None:
        stated = self._service.capabilities.cache_capabilities.max_batch_total_size_bytes
        most = min(stated, _CHUNK) if stated > 0 else _CHUNK
        batch: list[Content] = []
        for each in contents:
            if each.size + _BATCH_OVERHEAD > min(most, _LARGEST_BATCHED):
                self._write(each)
                continue
            if sum(other.size + _BATCH_OVERHEAD for other in (*batch, each)) > most:
                self._send_batch(batch)
                batch = []
            batch.append(each)
        if batch:
            self._send_batch(batch)

    def _send_batch(self, batch: list[Content]) -> None:
        listed = [{"digest": each.digest, "data": each.read()} for each in batch]
        request = messages.BatchUpdateBlobsRequest(requests=listed)
        for each in self._service.call("BatchUpdateBlobs", request).responses:
            if each.status.code:
                raise explain(code_of(each.status))

    def _compresses(self, size: int) -> bool:
        offered = self._service.capabilities.cache_capabilities.supported_compressors
        return ZSTD in offered and size > _LARGEST_BATCHED

    def _resource(self, before: str, digest: Any) -> str:
        kind = "compressed-blobs/zstd" if self._compresses(digest.size_bytes) else "blobs"
        parts = self._service.instance, before, kind, digest.hash, str(digest.size_bytes)
        return "/".join(filter(None, parts))

    def _write(self, content: Content) -> None:
        def requests() -> Iterator[Any]:
            name = self._resource(f"uploads/{uuid.uuid4()}", content.digest)
            for at in range(0, len(data), _CHUNK):
                yield messages.WriteRequest(
                    resource_name="" if at else name,
                    write_offset=at,
                    finish_write=at + _CHUNK >= len(data),
                    data=data[at : at + _CHUNK],
                )

        service, compresses = self._service, self._compresses(content.size)
        with self._streams:
            data = zstandard.compress(content.read(), 1) if compresses else content.read()
            deadline = service.deadline(len(data))
            reply = service.retrying(lambda: service.start("Write", requests(), deadline).result())
        # If another client got there first the reply is the blob's size, or -1 when compressed.
        if reply.committed_size not in (len(data), content.size, -1 if compresses else len(data)):
            raise Fault("kept only part of a file")

    def download(self, digest: Any, most: int) -> bytes:
        """`most` bounds both what is read and what it may expand to."""
        size = digest.size_bytes
        if size == 0:
            return checked(b"", digest)
        if not is_digest(digest.hash) or size < 0:
            raise Fault("returned a wrong digest")
        if size > most:
            raise Fault("returned a file that is larger than it may be")

        def read() -> bytes:
            received = io.BytesIO()
            request = messages.ReadRequest(resource_name=self._resource("", digest))
            replies = self._service.start("Read", request, self._service.deadline(size))
            for reply in replies:
                received.write(reply.data)
                if received.tell() > size + size // 64 + 1024:
                    replies.cancel()
                    raise Fault("returned a wrong digest")
            return received.getvalue()

        with self._streams:
            data = self._service.retrying(read)
        if self._compresses(size):
            try:
                unpacker = zstandard.ZstdDecompressor()
                data = unpacker.stream_reader(data, read_across_frames=True).read(size + 1)
            except zstandard.ZstdError:
                data = b""
        return checked(data, digest)

    def read_output(self, output: Any, most: int) -> bytes:
        """An OutputFile, which a service may send along with the result."""
        if output.contents and len(output.contents) <= most:
            return checked(output.contents, output.digest)
        return self.download(output.digest, most)


def checked(data: bytes, digest: Any) -> bytes:
    if Content.of(data).digest != digest:
        raise Fault("returned a wrong digest")
    return data
