"""The daemon's queue. It lives on the event loop's thread, and so needs no lock.

A job holds its room, in jobs and in bytes, from its header until its payload is let go. Its result
is then remembered until newer ones push it out.
"""

import asyncio
import secrets
from dataclasses import dataclass, field
from typing import Any

from prover._daemon.engine import KeyPaths


@dataclass(eq=False)
class Job:
    paths: KeyPaths
    size: int
    priority: int
    name: str  # Its idempotency key, or empty.
    witness: Any = field(default=None, repr=False)
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    result: Any = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    collected: bool = False


class Jobs:
    def __init__(self, max_jobs: int, max_bytes: int, keep_results: int) -> None:
        self.max_jobs, self.max_bytes, self._keep_results = max_jobs, max_bytes, keep_results
        self.held: set[Job] = set()  # Uploading, waiting or running.
        self.held_bytes = 0
        self.waiting: list[Job] = []  # In order of arrival.
        self.running = 0
        self.by_id: dict[str, Job] = {}
        self.by_name: dict[str, Job] = {}
        self._ended: dict[str, Job] = {}  # Oldest first.
        self._arrived = asyncio.Event()

    def reserve(self, job: Job) -> bool:
        if len(self.held) >= self.max_jobs or self.held_bytes + job.size > self.max_bytes:
            return False
        self.held.add(job)
        self.held_bytes += job.size
        return True

    def release(self, job: Job) -> None:
        self.held.remove(job)
        self.held_bytes -= job.size
        job.witness = None

    def enqueue(self, job: Job) -> None:
        self.by_id[job.id] = job
        if job.name:
            self.by_name[job.name] = job
        self.waiting.append(job)
        self._arrived.set()

    async def take(self) -> Job:
        while not self.waiting:
            self._arrived.clear()
            await self._arrived.wait()
        job = max(self.waiting, key=lambda each: each.priority)
        self.waiting.remove(job)
        return job

    def end(self, job: Job, result: Any, *, final: bool) -> bool:
        """False if it had ended already. A result that is not `final` frees the job's name."""
        if job.ended.is_set():
            return False
        if job in self.waiting:
            self.waiting.remove(job)
            self.release(job)
        job.result = result
        job.ended.set()
        if not final:
            self._forget_name(job)
        self._ended[job.id] = job
        if len(self._ended) > self._keep_results:
            oldest = self._ended.pop(next(iter(self._ended)))
            del self.by_id[oldest.id]
            self._forget_name(oldest)
        return True

    def all_collected(self) -> bool:
        return all(job.collected for job in self._ended.values())

    def _forget_name(self, job: Job) -> None:
        if self.by_name.get(job.name) is job:
            del self.by_name[job.name]
