"""Where the daemon listens, and how it starts and drains."""

import asyncio
import gc
import math
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, replace

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from prover import _core_dumps, _input_files, _native
from prover._daemon import protocol
from prover._daemon.engine import Engine
from prover._daemon.jobs import Jobs
from prover._daemon.protocol import Address
from prover._daemon.scheduler import Scheduler
from prover._daemon.service import Service
from prover._errors import BadInputError, DeviceLostError, UnavailableError

_SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # A second daemon on the port must fail, not take half the calls.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),  # Our client's keepalive.
]
_COLLECT_SECONDS = 5  # How long a drained daemon waits for clients to fetch their results.
_UPKEEP_SECONDS = 1
_UNHEALTHY_SECONDS = 2  # So that health checks see a failed daemon before it is gone.


@dataclass(frozen=True)
class OtherService:
    """A further gRPC service, whose jobs go through the daemon's scheduler.

    `attach` is entered before the server starts, to add its handlers, and left once it has stopped.
    """

    attach: Callable[[grpc.aio.Server, Scheduler], AbstractAsyncContextManager[object]]
    max_message_bytes: int = 0


@dataclass(frozen=True)
class Endpoint:
    address: Address
    tls_cert: str | None
    tls_key: str | None
    token: str | None

    def __post_init__(self) -> None:
        subject = str(self.address)
        if bool(self.tls_cert) != bool(self.tls_key):
            raise BadInputError(subject, "TLS is half set up", "give both --tls-cert and --tls-key")
        if not self.address.is_local and not (self.tls_cert and self.token):
            raise BadInputError(
                subject,
                "other machines could reach it, so it needs TLS and a token",
                "give --tls-cert and --tls-key, and set PROVER_TOKEN",
            )

    def bind(self, server: grpc.aio.Server) -> Address:
        target = str(self.address)
        if self.address.path:
            _refuse_if_taken(self.address.path)
        old_mask = os.umask(0o177)  # A socket is its owner's alone.
        try:
            if self.tls_cert and self.tls_key:
                key, cert = (_input_files.read(pem, "PEM") for pem in (self.tls_key, self.tls_cert))
                port = server.add_secure_port(target, grpc.ssl_server_credentials([(key, cert)]))
            else:
                port = server.add_insecure_port(target)
        except RuntimeError:
            fix = "check that it is free, that its folder exists, and any TLS files"
            raise UnavailableError(target, "the daemon cannot listen there", fix) from None
        finally:
            os.umask(old_mask)
        return self.address if self.address.path else replace(self.address, port=port)


def _refuse_if_taken(path: str) -> None:
    """gRPC would unlink a live daemon's socket."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(path)
        except OSError:
            return
    raise UnavailableError(path, "a daemon is listening there", "stop it, or choose --listen")


def _serve_metrics(port: int) -> str:
    try:
        server, _ = prometheus_client.start_http_server(port, "127.0.0.1")
    except OSError as error:
        raise UnavailableError(f"port {port}", str(error.strerror), "choose another") from None
    return f"http://127.0.0.1:{server.server_port}/metrics"


async def serve(
    endpoint: Endpoint,
    engine: Engine,
    scheduler: Scheduler,
    jobs: Jobs,
    metrics_port: int | None,
    on_ready: Callable[[str, str | None], None],
    others: Sequence[OtherService] = (),
) -> None:
    """Returns after SIGTERM or SIGINT, once every accepted job has ended.

    A lost GPU ends the process instead, with status 1.
    """
    _core_dumps.forbid()
    service, checks = Service(engine, scheduler, jobs, endpoint.token), health.aio.HealthServicer()
    longest = max([4 << 20, *(other.max_message_bytes for other in others)])
    options = [*_SERVER_OPTIONS, ("grpc.max_receive_message_length", longest)]
    server = grpc.aio.server(handlers=[service.handler()], options=options)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    await checks.set(protocol.SERVICE, health_pb2.HealthCheckResponse.SERVING)
    metrics = None if metrics_port is None else _serve_metrics(metrics_port)

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(
            number, lambda: os._exit(1) if stopping.is_set() else stopping.set()
        )

    def has_failed() -> bool:
        if _native.device_lost() and not scheduler.fault:  # Outside any job, as in a preload.
            cause = "it met an error that only a new process recovers from"
            scheduler.fail(DeviceLostError("the GPU", cause, "start the daemon again"))
        return scheduler.fault is not None

    async with AsyncExitStack() as attached:
        for other in others:
            await attached.enter_async_context(other.attach(server, scheduler))
        address = endpoint.bind(server)
        await server.start()
        on_ready(str(address), metrics)
        gc.freeze()  # So that each collection below looks only at what jobs have left.
        while not await _within(_UPKEEP_SECONDS, lambda: stopping.is_set() or has_failed()):
            await asyncio.to_thread(engine.drop_replaced_files)
            gc.collect()  # Failed jobs leave cycles, which an idle Python never collects.
        gc.unfreeze()  # Or wasmtime's objects would outlive its functions at exit.

        if not scheduler.fault:
            scheduler.drain("it is shutting down")
        await checks.enter_graceful_shutdown()
        await _within(math.inf, lambda: not scheduler.held or has_failed())
        if scheduler.fault:
            await asyncio.sleep(_UNHEALTHY_SECONDS)
        await _within(_COLLECT_SECONDS, lambda: not scheduler.held and jobs.all_collected())
        await server.stop(grace=1)
        if scheduler.fault:
            print(f"error: {scheduler.fault}", file=sys.stderr, flush=True)
            os._exit(1)  # Not waiting for threads, which may never come back from a dead device.


async def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    return condition()
