"""The methods of prover.proto."""

import asyncio
import hmac
import json
import math
import mmap
import os
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import grpc

from prover import _input_files, _witness
from prover._daemon import engine, protocol, shared_memory
from prover._daemon.jobs import Job, Jobs
from prover._daemon.protocol import messages
from prover._daemon.scheduler import Draining, Line, QueueFull, Scheduler, Ticket, to_its_end
from prover._errors import (
    BadInputError,
    FaultError,
    OutOfMemoryError,
    ProverError,
    RejectedError,
    UnavailableError,
)
from prover._pipeline import LANES_PER_KEY

Code = grpc.StatusCode
_CODES = {
    BadInputError: Code.INVALID_ARGUMENT,
    RejectedError: Code.INVALID_ARGUMENT,
    QueueFull: Code.RESOURCE_EXHAUSTED,
    Draining: Code.UNAVAILABLE,
}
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
    def __init__(
        self, backend: engine.Engine, scheduler: Scheduler, jobs: Jobs, token: str | None
    ) -> None:
        self._engine, self._scheduler, self._jobs, self._token = backend, scheduler, jobs, token
        self._fingerprint = scheduler.fingerprint
        self._producers = ThreadPoolExecutor(backend.producers, "witness")
        # A made witness is outside --max-bytes, so only so many exist at a time.
        self._witnesses = Line([None])
        self._max_witnesses = backend.producers + 2 * LANES_PER_KEY * len(backend.managers)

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
                code = _CODES.get(type(failure), Code.INTERNAL)
                error = protocol.error_to_message(failure)
            self._scheduler.refusals.labels(code.name).inc()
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

    async def _preload(self, key: Any) -> Any:
        self._scheduler.refuse_if_draining()
        info = await asyncio.to_thread(self._engine.preload, self._engine.resolve(key))
        return messages.PreloadReply(info_json=json.dumps(info))

    async def _submit(self, parts: AsyncIterator[Any]) -> Any:
        header = (await _next_part(parts, "header")).header
        if not header.size or len(header.idempotency_key) > _MAX_NAME:
            raise _malformed(f"the payload is empty, or the idempotency key over {_MAX_NAME} long")
        generator = self._engine.file(header.generator) if header.generator else None
        job = Job(self._engine.resolve(header.key), header.idempotency_key, generator)
        if earlier := self._namesake(job):
            return earlier
        scheduler = self._scheduler
        ticket = await scheduler.admit(header.size, header.priority, wait=header.wait_for_room)
        try:
            witness = engine.read_input(header, memoryview(await _payload(header, parts)))
            if earlier := self._namesake(job):  # It may have arrived during the upload.
                return earlier
            self._jobs.add(job)
            job.task = asyncio.create_task(self._carry_out(job, ticket, witness))
            job.task.add_done_callback(lambda _: self._let_go(job, ticket))
            return messages.JobId(id=job.id)
        finally:
            if job.task is None:
                scheduler.release(ticket)

    def _let_go(self, job: Job, ticket: Ticket) -> None:
        job.task = None  # A cancelled task holds its frames, and they the witness.
        self._scheduler.release(ticket)

    async def _prove(self, job: Job, ticket: Ticket, given: Any) -> Any:
        backend, run = self._engine, self._scheduler.run
        info = backend.described(job.paths)
        async with AsyncExitStack() as held:
            if generator := job.generator:
                info = info or await run(ticket, partial(backend.describe, paths=job.paths))
                await held.enter_async_context(self._witnesses.turn(ticket, self._max_witnesses))
                make = partial(backend.make_witness, generator, info, given)
                given = await to_its_end(self._producers, make)
            lanes = (info or {}).get("lanes", LANES_PER_KEY)
            return await run(ticket, partial(backend.prove, paths=job.paths, witness=given), lanes)

    async def _carry_out(self, job: Job, ticket: Ticket, witness: Any) -> None:
        files = _input_files.versions(*job.paths, job.generator)
        try:
            proof = await self._prove(job, ticket, witness)
            self._end(job, lambda: True, proof=proof)
        except ProverError as error:
            traceback.clear_frames(error.__traceback__)  # They hold the witness.
            # Only a verdict on the job's own values lasts, and only as long as its files.
            lasts = (
                isinstance(error, BadInputError | RejectedError)
                and error.subject in _witness.UNNAMED
            )
            self._end(
                job,
                lambda: lasts and files == _input_files.versions(*job.paths, job.generator),
                error=protocol.error_to_message(error),
            )
        except Exception as error:  # Only its kind is told: its text could quote the witness.
            fault = FaultError("the daemon", f"it raised {type(error).__name__}", "submit again")
            self._end(job, lambda: False, error=protocol.error_to_message(fault))
        finally:
            witness = None

    def _namesake(self, job: Job) -> Any:
        earlier = self._jobs.named(job.name)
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
        timeout = request.timeout_seconds if request.HasField("timeout_seconds") else math.inf
        try:
            async with asyncio.timeout(max(timeout, 0) if math.isfinite(timeout) else None):
                await job.ended.wait()
        except TimeoutError:
            raise _unavailable(Code.DEADLINE_EXCEEDED, "the job goes on", "wait again") from None
        job.collected = True
        return job.result

    async def _cancel(self, request: Any) -> Any:
        job = self._job(request)
        job.collected = True
        cancelled = self._end(job, lambda: False, cancelled=True)
        if cancelled and job.task:
            job.task.cancel()
        return messages.CancelReply(cancelled=cancelled)

    async def _status(self, _: Any) -> Any:
        keys = {path for manager in self._engine.managers for path, _ in manager.resident()}
        return messages.StatusReply(
            fingerprint=self._fingerprint,
            pid=os.getpid(),
            backend=self._engine.backend,
            devices=self._engine.device_names,
            waiting=len(self._scheduler.lanes.waiting) + len(self._witnesses.waiting),
            running=self._scheduler.lanes.served,
            held_bytes=self._scheduler.held_bytes,
            max_jobs=self._scheduler.max_jobs,
            max_bytes=self._scheduler.max_bytes,
            keys=sorted(map(protocol.valid_text, keys)),
            draining=bool(self._scheduler.why_draining),
            producers=self._engine.producers,
        )

    def _end(self, job: Job, stands: Callable[[], bool], **outcome: Any) -> bool:
        result = messages.Result(fingerprint=self._fingerprint, **outcome)
        ended = self._jobs.end(job, result, stands)
        self._scheduler.outcomes.labels(*outcome).inc(ended)
        return ended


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
