"""The jobs that clients can ask about: those not yet done, and the newest results."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from prover._daemon.engine import KeyPaths


@dataclass(eq=False)
class Job:
    paths: KeyPaths
    name: str  # Its idempotency key, or empty.
    generator: str | None
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    task: asyncio.Task[None] | None = None
    result: Any = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    collected: bool = False
    # Whether a second try would end the same way, so that the result may answer for its name.
    stands: Callable[[], bool] = lambda: True


class Jobs:
    def __init__(self, keep_results: int) -> None:
        self._keep_results = keep_results
        self.by_id: dict[str, Job] = {}
        self._by_name: dict[str, Job] = {}
        self._ended: dict[str, Job] = {}  # Oldest first.

    def add(self, job: Job) -> None:
        self.by_id[job.id] = job
        if job.name:
            self._by_name[job.name] = job

    def named(self, name: str) -> Job | None:
        job = self._by_name.get(name)
        return job if job and job.stands() else None

    def end(self, job: Job, result: Any, stands: Callable[[], bool]) -> bool:
        """False if it had ended already."""
        if job.ended.is_set():
            return False
        job.result, job.stands = result, stands
        job.ended.set()
        self._ended[job.id] = job
        if len(self._ended) > self._keep_results:
            oldest = self._ended.pop(next(iter(self._ended)))
            del self.by_id[oldest.id]
            if self._by_name.get(oldest.name) is oldest:
                del self._by_name[oldest.name]
        return True

    def all_collected(self) -> bool:
        return all(job.collected for job in self._ended.values())
