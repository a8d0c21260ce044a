"""Answers Curio's `Prove` call through the daemon's scheduler, a partition to a step."""

import asyncio
import functools
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import fields
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from prover._daemon.protocol import Address, valid_text
from prover._daemon.scheduler import Scheduler, Ticket, to_its_end
from prover._daemon.server import Endpoint, OtherService
from prover._errors import BadInputError, DeviceLostError, FaultError, ProverError
from prover._filecoin import partitions
from prover._filecoin.jobs import Job, Kind, Request
from prover._filecoin.keys import Keys
from prover._key_manager import KeyManager
from prover._proving_key import ProvingKey

SERVICE = "cuzk.v1.ProvingEngine"
_MAX_MESSAGE_BYTES = 256 << 20  # The most that Curio sends.
_MAX_ID = 256
_MAX_VANILLA_PROOFS = 4096  # The largest partition has 2,349 sectors.
_NORMAL, _HIGH, _CRITICAL = 2, 3, 4

with open(os.path.join(os.path.dirname(__file__), "curio.binpb"), "rb") as _file:
    _classes = message_factory.GetMessages(
        list(descriptor_pb2.FileDescriptorSet.FromString(_file.read()).file)
    )
Call: Any = _classes["cuzk.v1.Call"]
Reply: Any = _classes["cuzk.v1.Reply"]


class _PlaintextEndpoint(Endpoint):
    def __post_init__(self) -> None:
        """Any address will do: its flag has said what that gives up."""


def curio_service(
    keys: Keys, own_address: Address | None, on_listening: Callable[[Address], None]
) -> OtherService:
    """Curio is answered on `own_address`, or else where the daemon listens."""

    @asynccontextmanager
    async def attach(server: grpc.aio.Server, scheduler: Scheduler) -> AsyncIterator[None]:
        prove: Any = grpc.unary_unary_rpc_method_handler(_Prover(keys, scheduler).answer)
        handlers = [grpc.method_handlers_generic_handler(SERVICE, {"Prove": prove})]
        if own_address is None:
            server.add_generic_rpc_handlers(handlers)
            yield
            return
        limit = ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES)
        own = grpc.aio.server(handlers=handlers, options=[("grpc.so_reuseport", 0), limit])
        bound = _PlaintextEndpoint(own_address, None, None, None).bind(own)
        await own.start()
        try:
            on_listening(bound)
            yield
        finally:
            await own.stop(grace=1)

    return OtherService(attach, _MAX_MESSAGE_BYTES if own_address is None else 0)


def _priority(message: Any) -> int:
    """Curio's normal is the 0 of the daemon's other clients. WinningPoSt has only seconds."""
    usual = _HIGH if message.kind == Kind.WINDOW_POST else _NORMAL
    asked = min(message.priority or usual, _CRITICAL)
    return int(_CRITICAL + 1 if message.kind == Kind.WINNING_POST else asked) - _NORMAL


def _read(message: Any) -> Job:
    if (count := len(message.vanilla_proofs)) > _MAX_VANILLA_PROOFS:
        cause = f"it has {count} vanilla proofs, and no job takes over {_MAX_VANILLA_PROOFS}"
        raise BadInputError("the request", cause, "send one partition of a WindowPoSt at a time")
    values = {each.name: getattr(message, each.name) for each in fields(Request)}
    single = message.vanilla_proof
    values["vanilla_proofs"] = [*message.vanilla_proofs, *([single] if single else [])]
    return Job(Request(**values))


class _Prover:
    def __init__(self, keys: Keys, scheduler: Scheduler) -> None:
        self._keys, self._scheduler = keys, scheduler
        # A thread for each job, so that none waits to be read behind another kind's key.
        self._threads = ThreadPoolExecutor(scheduler.max_jobs, "curio")

    async def answer(self, data: bytes, _: Any) -> bytes:
        """Curio takes a job's failure from the reply, and a gRPC error for the daemon's."""
        reply, arrived = Reply(), time.monotonic()
        result = reply.result
        try:
            message = Call.FromString(data).request
            result.id = message.id[:_MAX_ID] or secrets.token_hex(16)
            urgent = message.kind in (Kind.WINDOW_POST, Kind.WINNING_POST)
            async with self._scheduler.job(len(data), _priority(message), wait=urgent) as ticket:
                await self._prove(message, ticket, result)
            result.status = result.DONE
        except Exception as error:
            if isinstance(error, DeviceLostError):  # While a key was loading, off the lanes.
                self._scheduler.fail(error)
            result.status, result.error = result.FAILED, _told(error)
        result.total_ms = _ms(time.monotonic() - arrived)
        return bytes(reply.SerializeToString())

    async def _prove(self, message: Any, ticket: Ticket, result: Any) -> None:
        admitted = time.monotonic()
        job = await to_its_end(self._threads, lambda: _read(message))
        read = time.monotonic()
        # Off the lanes, so that other kinds go on meanwhile.
        keys = await to_its_end(self._threads, lambda: self._keys.for_job(job))
        loaded = time.monotonic()
        proved = await self._prove_partitions(job, keys, ticket)
        result.queue_ms = _ms(min(each.began for each in proved) - loaded)
        result.key_load_ms = _ms(loaded - read)
        result.synthesis_ms = _ms(read - admitted + partitions.synthesis_seconds(proved))
        result.proving_ms = _ms(partitions.proving_seconds(proved))
        result.proof = partitions.joined(proved)

    async def _prove_partitions(
        self, job: Job, keys: dict[int, ProvingKey], ticket: Ticket
    ) -> list[partitions.Proved]:
        if job.kind == Kind.WINNING_POST:
            # It is small, and every lane may be waiting for a large key to come back to its GPU.
            prove = functools.partial(partitions.prove_partition, job, 0, keys[min(keys)])
            return [await to_its_end(self._threads, prove)]

        def step(partition: int, lane: KeyManager) -> partitions.Proved:
            return partitions.prove_partition(job, partition, keys[lane._device])

        async with asyncio.TaskGroup() as group:
            steps = [
                group.create_task(self._scheduler.run(ticket, functools.partial(step, partition)))
                for partition in range(job.partitions)
            ]
        return [each.result() for each in steps]


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _told(error: Exception) -> str:
    """On one line, for Curio's log."""
    if isinstance(error, ExceptionGroup):
        return _told(error.exceptions[0])
    if isinstance(error, DecodeError):
        error = BadInputError("the request", "it is not a Prove call", "mend the client")
    if not isinstance(error, ProverError):
        error = FaultError("the daemon", f"it raised {type(error).__name__}", "submit again")
    return valid_text(f"{error.subject}: {error.cause}; {error.fix}")
