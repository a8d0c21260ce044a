"""The methods of prover.proto, the lanes that run jobs, and the metrics of both."""

import asyncio
import hmac
import json
import mmap
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import prometheus_client as prometheus

from prover import _native
from prover._daemon import engine, protocol, shared_memory
from prover._daemon.jobs import Job, Jobs
from prover._daemon.protocol import messages
from prover._errors import (
    BadInputError,
    FaultError,
    OutOfMemoryError,
    ProverError,
    RejectedError,
    UnavailableError,
)
from prover._key_manager import KeyManager

Code = grpc.StatusCode
_STALL_SECONDS = 30
_MAX_NAME = 256


class _Refusal(Exception):
    """An error with a status code of its own."""

    def __init__(self, code: grpc.StatusCode, error: ProverError) -> None:
        self.code, self.error = code, error


def _unavailable(code: grpc.StatusCode, cause: str, fix: str) -> _Refusal:
    return _Refusal(code, UnavailableError("the daemon", cause, fix))


def _malformed(cause: str) -> BadInputError:
    return BadInputError("the request", cause, "see prover.proto")


class Service:
    def __init__(self, backend: engine.Engine, jobs: Jobs, token: str | None) -> None:
        self._engine, self._jobs, self._token = backend, jobs, token
        self._fingerprint = _native.fingerprint()
        self.draining = False
        self._outcomes = prometheus.Counter("prover_jobs", "Jobs by how they ended", ["outcome"])
        self._refusals = prometheus.Counter("prover_refusals", "Calls refused", ["code"])
        self._seconds = prometheus.Histogram("prover_job_seconds", "From a lane to the result")
        prometheus.Info("prover_build", "The library").info({"fingerprint": self._fingerprint})
        prometheus.Gauge("prover_held_jobs", "Not yet done").set_function(lambda: len(jobs.held))
        prometheus.Gauge("prover_held_bytes", "Their size").set_function(lambda: jobs.held_bytes)

    def handler(self) -> grpc.GenericRpcHandler:
        handlers: dict[str, Any] = {}
        for name, (request, reply) in protocol.METHODS.items():
            kind = "stream_unary" if name == "Submit" else "unary_unary"
            handlers[name] = getattr(grpc, f"{kind}_rpc_method_handler")(
                self._guarded(getattr(self, f"_{name.lower()}")),
                request.FromString,
                reply.SerializeToString,
            )
        return grpc.method_handlers_generic_handler(protocol.SERVICE, handlers)

    def _guarded(self, method: Callable[[Any], Awaitable[Any]]) -> Any:
        async def call(request: Any, context: Any) -> Any:
            try:
                self._admit(dict(context.invocation_metadata()))
                return await method(request)
            except _Refusal as refusal:
                code, error = refusal.code, protocol.error_to_message(refusal.error)
            except ProverError as failure:
                bad_input = isinstance(failure, BadInputError | RejectedError)
                code = Code.INVALID_ARGUMENT if bad_input else Code.INTERNAL
                error = protocol.error_to_message(failure)
            self._refusals.labels(code.name).inc()
            trailer = ((protocol.ERROR_TRAILER, error.SerializeToString()),)
            await context.abort(code, error.cause, trailer)

        return call

    def _admit(self, metadata: dict[str, str]) -> None:
        given = metadata.get("authorization", "").encode()
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            cause = "the token is missing or wrong"
            raise _unavailable(Code.UNAUTHENTICATED, cause, "set PROVER_TOKEN to the daemon's")
        expected = metadata.get(protocol.EXPECT_HEADER, self._fingerprint)
        if expected != self._fingerprint:
            cause = f"it runs build {self._fingerprint}, not {expected[:64]}"
            raise _unavailable(Code.ABORTED, cause, "restart it on the expected build")

    def _refuse_if_draining(self) -> None:
        if self.draining:
            raise _unavailable(Code.UNAVAILABLE, "it is shutting down", "submit again later")

    async def _preload(self, key: Any) -> Any:
        self._refuse_if_draining()
        info = await asyncio.to_thread(self._engine.preload, self._engine.resolve(key))
        return messages.PreloadReply(info_json=json.dumps(info))

    async def _submit(self, parts: AsyncIterator[Any]) -> Any:
        header = (await _next_part(parts, "header")).header
        if not header.size or len(header.idempotency_key) > _MAX_NAME:
            raise _malformed(f"the payload is empty, or the idempotency key over {_MAX_NAME} long")
        paths = self._engine.resolve(header.key)
        job = Job(paths, header.size, header.priority, header.idempotency_key)
        if earlier := self._namesake(job):
            return earlier
        self._refuse_if_draining()
        if job.size > self._jobs.max_bytes:
            cause = f"it has {job.size} bytes, and the daemon holds {self._jobs.max_bytes}"
            raise OutOfMemoryError("the job", cause, "raise `serve --max-bytes`")
        if not self._jobs.reserve(job):
            raise _unavailable(Code.RESOURCE_EXHAUSTED, "its queue is full", "submit again later")
        try:
            job.witness = engine.read_input(header, memoryview(await _payload(header, parts)))
            if earlier := self._namesake(job):  # It may have arrived during the upload.
                return earlier
            self._jobs.enqueue(job)
            return messages.JobId(id=job.id)
        finally:
            if job.id not in self._jobs.by_id:
                self._jobs.release(job)

    def _namesake(self, job: Job) -> Any:
        earlier = self._jobs.by_name.get(job.name)
        if earlier and earlier.paths != job.paths:
            cause = "it already names a job on another key"
            raise BadInputError("the idempotency key", cause, "give each job its own")
        return earlier and messages.JobId(id=earlier.id)

    def _job(self, request: Any) -> Job:
        if request.id not in self._jobs.by_id:
            cause = "it knows no such job: it was restarted, or the result is too old"
            raise _unavailable(Code.NOT_FOUND, cause, "submit the job again")
        return self._jobs.by_id[request.id]

    async def _await(self, request: Any) -> Any:
        job = self._job(request)
        await job.ended.wait()
        job.collected = True
        return job.result

    async def _cancel(self, request: Any) -> Any:
        job = self._job(request)
        job.collected = True
        return messages.CancelReply(cancelled=self._end(job, cancelled=True))

    async def _status(self, _: Any) -> Any:
        keys = {path for manager in self._engine.managers for path, _ in manager.resident()}
        return messages.StatusReply(
            fingerprint=self._fingerprint,
            pid=os.getpid(),
            backend=self._engine.backend,
            devices=self._engine.device_names,
            waiting=len(self._jobs.waiting),
            running=self._jobs.running,
            held_bytes=self._jobs.held_bytes,
            max_jobs=self._jobs.max_jobs,
            max_bytes=self._jobs.max_bytes,
            keys=sorted(map(protocol.valid_text, keys)),
            draining=self.draining,
        )

    def _end(self, job: Job, *, final: bool = False, **outcome: Any) -> bool:
        result = messages.Result(fingerprint=self._fingerprint, **outcome)
        ended = self._jobs.end(job, result, final=final)
        self._outcomes.labels(*outcome).inc(ended)
        return ended

    async def run_lane(self, manager: KeyManager) -> None:
        """Proves one job at a time, for ever."""
        thread = ThreadPoolExecutor(1)
        while True:
            job = await self._jobs.take()
            self._jobs.running += 1
            with self._seconds.time():
                outcome = await asyncio.wrap_future(thread.submit(_outcome, manager, job))
            self._jobs.running -= 1
            self._jobs.release(job)
            self._end(job, **outcome)


def _outcome(manager: KeyManager, job: Job) -> dict[str, Any]:
    try:
        return {"proof": engine.prove(manager, job.paths, job.witness), "final": True}
    except ProverError as error:
        final = isinstance(error, BadInputError | RejectedError)
        return {"error": protocol.error_to_message(error), "final": final}
    except Exception as error:  # Only its kind is told: its text could quote the witness.
        fault = FaultError("the daemon", f"it raised {type(error).__name__}", "submit again")
        return {"error": protocol.error_to_message(fault)}


async def _next_part(parts: AsyncIterator[Any], kind: str) -> Any:
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            part = await anext(parts, None)
    except TimeoutError:
        raise _unavailable(Code.DEADLINE_EXCEEDED, "the upload stalled", "submit again") from None
    if part is None or not part.HasField(kind):
        raise _malformed(f"a {kind} is missing")
    return part


async def _payload(header: Any, parts: AsyncIterator[Any]) -> mmap.mmap:
    if header.HasField("shared"):
        if payload := shared_memory.attach(header.shared, header.size):
            return payload
        raise _unavailable(Code.FAILED_PRECONDITION, "it cannot map the memory", "stream it")
    try:
        payload = mmap.mmap(-1, header.size, mmap.MAP_PRIVATE)  # Freed whole, unlike the heap.
    except OSError:
        raise OutOfMemoryError("the daemon", "it is out of memory", "lower --max-bytes") from None
    while payload.tell() < header.size:
        chunk = (await _next_part(parts, "chunk")).chunk
        if not 0 < len(chunk) <= header.size - payload.tell():
            raise _malformed("a chunk is empty, or ends past the payload's size")
        payload.write(chunk)
    return payload
