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
from typing import TypeVar

import prometheus_client as prometheus

from prover._errors import OutOfMemoryError, UnavailableError
from prover._key_manager import KeyManager

T = TypeVar("T")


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


class Scheduler:
    """`lanes` has a device's key manager once for each step that may run on it at a time."""

    def __init__(
        self, lanes: list[KeyManager], max_jobs: int, max_bytes: int, fingerprint: str
    ) -> None:
        self.max_jobs, self.max_bytes, self.fingerprint = max_jobs, max_bytes, fingerprint
        self.held: set[Ticket] = set()
        self.held_bytes = 0
        self.running = 0
        self.why_draining = ""
        self._free_lanes = list(lanes)
        self._threads = ThreadPoolExecutor(len(lanes), "lane")
        self._wanting_room: dict[asyncio.Future[None], Ticket] = {}
        self._wanting_lane: dict[asyncio.Future[KeyManager], Ticket] = {}

        self.outcomes = prometheus.Counter("prover_jobs", "Jobs by how they ended", ["outcome"])
        self.refusals = prometheus.Counter("prover_refusals", "Calls refused", ["code"])
        self._seconds = prometheus.Histogram("prover_job_seconds", "From a lane to the result")
        prometheus.Info("prover_build", "The library").info({"fingerprint": fingerprint})
        prometheus.Gauge("prover_held_jobs", "Not yet done").set_function(lambda: len(self.held))
        prometheus.Gauge("prover_held_bytes", "Their size").set_function(lambda: self.held_bytes)

    @property
    def waiting(self) -> int:
        return len(self._wanting_lane)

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

    async def run(self, ticket: Ticket, step: Callable[[KeyManager], T]) -> T:
        """Calls `step` on a lane's thread. If cancelled, a step that has not begun never does."""
        loop = asyncio.get_running_loop()
        granted: asyncio.Future[KeyManager] = loop.create_future()
        self._wanting_lane[granted] = ticket
        self._share_lanes()
        try:
            manager = await granted
            with self._seconds.time():
                return await to_its_end(self._threads, lambda: step(manager))
        finally:
            self._wanting_lane.pop(granted, None)
            if granted.done() and not granted.cancelled():
                self.running -= 1
                self._free_lanes.append(granted.result())
                loop.call_soon(self._share_lanes)  # Once this job has asked for its next step.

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

    def _share_lanes(self) -> None:
        while self._free_lanes and self._wanting_lane:
            granted = min(self._wanting_lane, key=lambda each: self._wanting_lane[each].rank)
            del self._wanting_lane[granted]
            if not granted.cancelled():
                self.running += 1
                granted.set_result(self._free_lanes.pop(0))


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
