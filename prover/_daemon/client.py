"""A client of `prover serve`. It needs no native library of its own."""

import itertools
import json
import mmap
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import grpc

from prover import _input_files, _witness
from prover._arrays import Borrowed, borrow
from prover._circom import inputs
from prover._daemon import protocol
from prover._daemon.protocol import Address, messages
from prover._daemon.shared_memory import SharedBuffer
from prover._errors import BadInputError, UnavailableError
from prover._native import StrPath, c_path
from prover._proof import Proof

_CHUNK_BYTES = 1 << 20
_ALIGNMENT = 64
_LONGEST_TIMEOUT = 1e8  # Three years. gRPC takes a deadline that overflows for one in the past.
_REPLY_SECONDS = 2  # How much longer than its timeout a wait gives a daemon that does not answer.
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 256 << 20),
    # Its own connection, soon retried: a restarted daemon should be found at once.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Notices a machine that vanished without closing the connection.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Answer:
    """A daemon's proof."""

    proof: Proof
    fingerprint: str  # Of the library that made it.
    compressed: bytes  # bellman's 192 bytes, for a bellman key; else empty.
    key_info: dict[str, Any]


class _NotShared(Exception):
    """The daemon cannot map our memory: it runs as another user, or in another container."""


class Client:
    """Threads may share one. `UnavailableError` means that the job can be submitted again.

    address: `unix:PATH` or `HOST:PORT`. Any host but loopback is reached through TLS.
    ca: a PEM file of the authorities to trust, in place of the public ones. It turns TLS on.
    token, expect_fingerprint: by default PROVER_TOKEN and PROVER_EXPECT_FINGERPRINT.
    """

    def __init__(
        self,
        address: str,
        *,
        ca: StrPath | None = None,
        token: str | None = None,
        expect_fingerprint: str | None = None,
    ) -> None:
        self._address = Address.parse(address)
        self._can_share = self._address.is_local
        self._buffers: weakref.WeakValueDictionary[int, SharedBuffer]
        self._buffers = weakref.WeakValueDictionary()
        token = token or protocol.token_from_environment()
        expected = expect_fingerprint or os.environ.get("PROVER_EXPECT_FINGERPRINT", "")
        headers = {
            "authorization": token and f"Bearer {token}",
            protocol.EXPECT_HEADER: expected.strip().lower(),
        }
        self._metadata = tuple((name, value) for name, value in headers.items() if value)
        for name, value in self._metadata:
            if not (value.isascii() and value.isprintable()):
                raise BadInputError(name, "it is not printable ASCII", "check its value")
        target = str(self._address)
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not self._address.is_local))]
        if ca is None and self._address.is_local:
            self._channel = grpc.insecure_channel(target, options)
        else:
            roots = None if ca is None else _input_files.read(ca, "PEM")
            self._channel = grpc.secure_channel(
                target, grpc.ssl_channel_credentials(roots), options
            )

    def status(self) -> dict[str, Any]:
        """The fields of prover.proto's StatusReply."""
        reply = self._call("Status", messages.StatusRequest())
        values = {field.name: getattr(reply, field.name) for field in reply.DESCRIPTOR.fields}
        return {**values, "devices": list(reply.devices), "keys": list(reply.keys)}

    def preload(self, key: StrPath, *, r1cs: StrPath | None = None) -> dict[str, Any]:
        """Loads a key, named as on the daemon's machine, and gives its `ProvingKey.info()`."""
        info: dict[str, Any] = json.loads(self._call("Preload", _key(key, r1cs)).info_json)
        return info

    def buffer(self, size: int) -> mmap.mmap:
        """Memory from which a local daemon reads a witness, or a whole assignment, with no copy.

        Leave it unchanged until the job has ended.
        """
        buffer = SharedBuffer(size)
        self._buffers[id(buffer)] = buffer
        return buffer

    def submit(
        self,
        key: StrPath,
        witness: Any,
        *,
        r1cs: StrPath | None = None,
        generator: StrPath | None = None,
        priority: int = 0,
        idempotency_key: str = "",
        wait_for_room: bool = False,
    ) -> str:
        """Queues anything on the host that `ProvingKey.prove` takes, and returns the job's id.

        generator: named as on the daemon's machine, which runs it on these named inputs.
        wait_for_room: where the queue is full, wait in line and do not raise.
        """
        if generator is None:
            parts = _witness.host_parts(witness)
        else:
            parts = {"inputs": borrow(inputs.to_json(inputs.read(witness)), "the inputs")}
        header = messages.SubmitHeader(
            key=_key(key, r1cs),
            priority=priority,
            idempotency_key=idempotency_key,
            wait_for_room=wait_for_room,
            generator=c_path(generator or ""),
        )
        if self._can_share:
            try:
                return self._submit_shared(header, parts)
            except _NotShared:
                self._can_share = False
                header.ClearField("shared")
        return self._send(header, _chunks(parts, _lay_out(header, parts)))

    def wait(self, job: str, timeout: float | None = None) -> Answer:
        """The job's proof; raises its error, or `TimeoutError` while the job goes on."""
        if timeout is not None:
            if timeout != timeout:
                raise BadInputError("timeout", "it is not a number", "give seconds, or None")
            timeout = None if timeout > _LONGEST_TIMEOUT else max(float(timeout), 0)
        # The daemon keeps the time, so that even a timeout of 0 collects a job that has ended.
        request = messages.JobId(id=job, timeout_seconds=timeout)
        result = self._call("Await", request, None if timeout is None else timeout + _REPLY_SECONDS)
        if result.cancelled:
            raise UnavailableError("the job", "it was cancelled", "submit it again if need be")
        if result.HasField("error"):
            raise protocol.error_from_message(result.error)
        proof = replace(
            Proof.from_json(json.loads(result.proof.json)),
            public=tuple(map(int, result.proof.public_values)),
            timings=dict(result.proof.timings_ms),
        )
        key_info = json.loads(result.proof.key_info_json)
        return Answer(proof, result.fingerprint, result.proof.compressed, key_info)

    def cancel(self, job: str) -> bool:
        """False if the job had already ended."""
        return bool(self._call("Cancel", messages.JobId(id=job)).cancelled)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit_shared(self, header: Any, parts: dict[str, Borrowed]) -> str:
        for reference in self._buffers.valuerefs():
            buffer = reference()
            if buffer is not None and (offsets := buffer.offsets_of(list(parts.values()))):
                _lay_out(header, parts, offsets)
                break
        else:
            offsets = _lay_out(header, parts)
            buffer = SharedBuffer(max(header.size, 1))
            for offset, part in zip(offsets, parts.values(), strict=True):
                buffer[offset : offset + part.size] = part.view()
        header.shared.CopyFrom(buffer.reference)
        return self._send(header, iter(()))

    def _send(self, header: Any, chunks: Iterator[Any]) -> str:
        first = messages.SubmitPart(header=header)
        return str(self._call("Submit", itertools.chain([first], chunks)).id)

    def _call(self, name: str, request: Any, timeout: float | None = None) -> Any:
        sent, received = protocol.METHODS[name]
        kind: Any = self._channel.stream_unary if name == "Submit" else self._channel.unary_unary
        method = kind(f"/{protocol.SERVICE}/{name}", sent.SerializeToString, received.FromString)
        try:
            return method(request, timeout=timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            if name == "Await" and error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimeoutError("the job has not ended yet") from None
            raise self._translated(error) from None

    def _translated(self, error: Any) -> Exception:
        if error.code() is grpc.StatusCode.FAILED_PRECONDITION:
            return _NotShared()
        if trailer := dict(error.trailing_metadata() or ()).get(protocol.ERROR_TRAILER):
            return protocol.error_from_message(messages.Error.FromString(trailer))
        return UnavailableError(
            str(self._address),
            f"the daemon did not answer: {error.details()}",
            "check that `prover serve` is running there, and submit again",
        )


def _key(path: StrPath, r1cs: StrPath | None) -> Any:
    return messages.Key(path=c_path(path), r1cs=c_path(r1cs or ""))


def _lay_out(
    header: Any, parts: dict[str, Borrowed], offsets: list[int] | None = None
) -> list[int]:
    """Describes the parts in the header, by default as lying one after another."""
    padded = (-(-part.size // _ALIGNMENT) * _ALIGNMENT for part in parts.values())
    offsets = offsets or [0, *itertools.accumulate(padded)][:-1]
    header.size = 0
    for (name, part), offset in zip(parts.items(), offsets, strict=True):
        span = getattr(header if len(parts) == 1 else header.assignment, name)
        span.offset, span.size = offset, part.size
        header.size = max(header.size, offset + part.size)
    return offsets


def _chunks(parts: dict[str, Borrowed], offsets: list[int]) -> Iterator[Any]:
    sent = 0
    for part, offset in zip(parts.values(), offsets, strict=True):
        if offset > sent:
            yield messages.SubmitPart(chunk=bytes(offset - sent))
        view, sent = part.view(), offset + part.size
        for at in range(0, part.size, _CHUNK_BYTES):
            yield messages.SubmitPart(chunk=bytes(view[at : at + _CHUNK_BYTES]))
