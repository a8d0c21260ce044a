"""The one queue that all of the daemon's services share, with its limits and metrics.

A job is admitted once, and holds its room in jobs and bytes until it is released. In between it
runs any number of steps, each on a lane of some device. A free lane goes to the highest priority,
then to the job admitted first, so a job of several steps is overtaken between them.

All of this lives on the event loop's thread, and so needs no lock.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Generic, TypeVar

import prometheus_client as prometheus

from prover._errors import DeviceLostError, OutOfMemoryError, UnavailableError
from prover._key_manager import KeyManager
from prover._pipeline import LANES_PER_KEY

T = TypeVar("T")
_MAX_LANES = 32  # On one device.


class QueueFull(UnavailableError):
    def __init__(self) -> None:
        super().__init__("the daemon", "its queue is full", "submit again later")


class Draining(UnavailableError):
    def __init__(self, cause: str) -> None:
        super().__init__("the daemon", cause, "submit again later")


@dataclass(eq=False)
class Ticket:
    """An admitted job."""

    size: int
    priority: int
    arrival: int = field(default_factory=itertools.count().__next__)

    @property
    def rank(self) -> tuple[int, int]:
        return -self.priority, self.arrival


class Line(Generic[T]):
    """Jobs wait here for a share of one of some places, and are served in order of rank."""

    def __init__(self, places: list[T]) -> None:
        self._places, self._free = places, [Fraction(1)] * len(places)
        self.waiting: dict[asyncio.Future[int], tuple[Ticket, Fraction]] = {}
        self.served = 0

    @asynccontextmanager
    async def turn(self, ticket: Ticket, among: int) -> AsyncIterator[T]:
        """Takes as much of a place as lets `among` jobs share it."""
        loop, share = asyncio.get_running_loop(), Fraction(1, among)
        granted: asyncio.Future[int] = loop.create_future()
        self.waiting[granted] = ticket, share
        self._serve()
        try:
            yield self._places[await granted]
        finally:
            self.waiting.pop(granted, None)
            if granted.done() and not granted.cancelled():
                self.served -= 1
                self._free[granted.result()] += share
            loop.call_soon(self._serve)  # Once this job has asked for its next turn.

    def _serve(self) -> None:
        while self.waiting:
            granted = min(self.waiting, key=lambda each: self.waiting[each][0].rank)
            share, place = self.waiting[granted][1], self._free.index(max(self._free))
            if not granted.cancelled():
                if self._free[place] < share:
                    return
                self.served += 1
                self._free[place] -= share
                granted.set_result(place)
            del self.waiting[granted]


class Scheduler:
    """`managers` has one key manager for each device."""

    def __init__(
        self, managers: list[KeyManager], max_jobs: int, max_bytes: int, fingerprint: str
    ) -> None:
        self.max_jobs, self.max_bytes, self.fingerprint = max_jobs, max_bytes, fingerprint
        self.held: set[Ticket] = set()
        self.held_bytes = 0
        self.why_draining = ""
        self.fault: DeviceLostError | None = None  # The daemon ends once there is one.
        self.lanes = Line(managers)
        self._threads = ThreadPoolExecutor(_MAX_LANES * len(managers), "lane")
        self._wanting_room: dict[asyncio.Future[None], Ticket] = {}

        self.outcomes = prometheus.Counter("prover_jobs", "Jobs by how they ended", ["outcome"])
        self.refusals = prometheus.Counter("prover_refusals", "Calls refused", ["code"])
        self._seconds = prometheus.Histogram("prover_job_seconds", "From a lane to the result")
        prometheus.Info("prover_build", "The library").info({"fingerprint": fingerprint})
        prometheus.Gauge("prover_held_jobs", "Not yet done").set_function(lambda: len(self.held))
        prometheus.Gauge("prover_held_bytes", "Their size").set_function(lambda: self.held_bytes)

    @asynccontextmanager
    async def job(self, size: int, priority: int, *, wait: bool = False) -> AsyncIterator[Ticket]:
        """Admits a job for the length of the block, and counts how it ended."""
        ticket, outcome = await self.admit(size, priority, wait=wait), "error"
        try:
            yield ticket
            outcome = "proof"
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self.release(ticket)
            self.outcomes.labels(outcome).inc()

    async def admit(self, size: int, priority: int, *, wait: bool = False) -> Ticket:
        """Takes room for a job. Where there is none, it waits its turn or raises `QueueFull`."""
        self.refuse_if_draining()
        if size > self.max_bytes:
            cause = f"it has {size} bytes, and the daemon holds {self.max_bytes}"
            raise OutOfMemoryError("the job", cause, "raise `serve --max-bytes`")
        ticket, admitted = Ticket(size, priority), asyncio.get_running_loop().create_future()
        self._wanting_room[admitted] = ticket
        self._share_room()
        try:
            if not (wait or admitted.done()):
                raise QueueFull
            await admitted
        except BaseException:
            self._wanting_room.pop(admitted, None)
            self.release(ticket)
            raise
        return ticket

    def release(self, ticket: Ticket) -> None:
        if ticket in self.held:
            self.held.remove(ticket)
            self.held_bytes -= ticket.size
        self._share_room()

    async def run(
        self, ticket: Ticket, step: Callable[[KeyManager], T], lanes: int = LANES_PER_KEY
    ) -> T:
        """Calls `step` on a lane's thread. If cancelled, a step that has not begun never does.

        lanes: how many steps like this one a device should run at once.
        """
        async with self.lanes.turn(ticket, min(lanes, _MAX_LANES)) as manager:
            if self.fault:
                raise Draining(self.why_draining)
            try:
                with self._seconds.time():
                    return await to_its_end(self._threads, lambda: step(manager))
            except DeviceLostError as error:
                self.fail(error)
                raise

    def fail(self, fault: DeviceLostError) -> None:
        self.fault = self.fault or fault
        self.drain("its GPU has failed, and it is exiting")

    def drain(self, why: str) -> None:
        """From now on, admits nothing."""
        self.why_draining = why
        for admitted in self._wanting_room:
            if not admitted.done():
                admitted.set_exception(Draining(why))
        self._wanting_room.clear()

    def refuse_if_draining(self) -> None:
        if self.why_draining:
            raise Draining(self.why_draining)

    def _share_room(self) -> None:
        """In strict order, or small jobs could keep a large one out for ever."""
        for admitted, ticket in sorted(self._wanting_room.items(), key=lambda each: each[1].rank):
            if admitted.cancelled():
                continue
            if len(self.held) >= self.max_jobs or self.held_bytes + ticket.size > self.max_bytes:
                return
            del self._wanting_room[admitted]
            self.held.add(ticket)
            self.held_bytes += ticket.size
            admitted.set_result(None)


async def to_its_end(threads: Executor, work: Callable[[], T]) -> T:
    """Runs `work` on a thread. A cancellation waits for it, since it still uses the job's room."""
    submitted = threads.submit(work)
    running = asyncio.wrap_future(submitted)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        submitted.cancel()
        while not running.done():
            with suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(running)
        raise
