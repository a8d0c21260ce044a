"""Moves compressed objects in parallel, and never keeps a build waiting for long.

A limit on each request would not do: a thousand requests can each stay just inside it. So there is
one allowance of waiting. It runs down while any thread of the build waits for the remote, and work
that gets done earns it back. A remote that hangs, trickles or answers slowly uses it up, and is
then left alone. Requests run on daemon threads, which nothing ever has to wait for.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

from buildkit.store.remote.errors import Unavailable
from buildkit.store.remote.location import Location, explain
from buildkit.store.remote.objects import Objects
from buildkit.store.remote.seals import Refused

T = TypeVar("T")

VERSION = 1
_EARNED_BY_REQUEST = 0.2  # Seconds.
_PROMPT = 0.5  # A later answer earns nothing, or many at once would hide how slow each is.
_EARNED_BY_BYTE = 1e-6
_TICK = 0.1


class Workers:
    """A thread pool that, unlike the standard one, does not hold up the interpreter's exit."""

    def __init__(self, most: int) -> None:
        self._most, self._started = most, 0
        self._lock = threading.Lock()
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._tasks = queue.SimpleQueue()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._tasks.put((future, task))
        with self._lock:
            if self._started < self._most:
                self._started += 1
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        while item := self._tasks.get():
            future, task = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task())
                except BaseException as error:
                    future.set_exception(error)
        self._tasks.put(None)

    def close(self) -> None:
        self._tasks.put(None)


class Transport:
    """`get`, `put` and `has` block, so call them on workers. They raise Unavailable or Refused."""

    def __init__(self, location: Location, timeout: float) -> None:
        self._location, self._timeout = location, timeout
        self.allowance = timeout
        self.lost: Unavailable | None = None
        self._charged_until = 0.0
        self._accounts, self._opening = threading.Lock(), threading.Lock()
        self._opened: Objects | None = None

    def wait(self, tasks: Iterable[Future[T]]) -> list[T]:
        """The results, in order. The first failure cancels the rest."""
        tasks = list(tasks)
        try:
            for task in tasks:
                while not task.done():
                    started = time.monotonic()
                    futures.wait([task], _TICK)
                    self._charge(started)
                task.result()
            return [task.result() for task in tasks]
        finally:
            for task in tasks:
                task.cancel()

    def _charge(self, since: float) -> None:
        with self._accounts:
            now = time.monotonic()
            # Waits that overlap count once, and time spent suspended hardly at all.
            self.allowance -= min(now - max(since, self._charged_until), 5 * _TICK)
            self._charged_until = now
            if self.allowance <= 0:
                self.lost = self.lost or Unavailable("is too slow, or does not answer")
        if self.lost:
            raise self.lost

    def _earn(self, seconds: float) -> None:
        with self._accounts:
            self.allowance = min(self.allowance + seconds, self._timeout)

    def _request(self, action: Callable[[Objects], object]) -> bool:
        """False if there is no such object."""
        if self.lost:
            raise self.lost
        started = time.monotonic()
        try:
            with self._opening:
                opened = self._opened = self._opened or self._location.open()
            action(opened)
            found = True
        except FileNotFoundError:
            found = False
        except Refused:
            raise
        except Exception as error:
            raise explain(error) from None
        if time.monotonic() - started < _PROMPT:
            self._earn(_EARNED_BY_REQUEST)
        return found

    def has(self, name: str) -> bool:
        return self._request(lambda opened: opened.head(f"v{VERSION}/{name}"))

    def get(self, name: str, most: int) -> bytes | None:
        """`most` bounds both what is read and what it may expand to."""
        import zstandard

        packed, longest = bytearray(), most + most // 64 + 1024

        def download(opened: Objects) -> None:
            for chunk in opened.get(f"v{VERSION}/{name}", longest):
                packed.extend(chunk)
                if len(packed) > longest:
                    raise Refused("is larger than it may be")
                self._earn(len(chunk) * _EARNED_BY_BYTE)

        if not self._request(download):
            return None
        try:
            with zstandard.ZstdDecompressor().stream_reader(bytes(packed)) as reader:
                data = reader.read(most + 1)
        except zstandard.ZstdError:
            raise Refused("is damaged") from None
        if not data or len(data) > most:
            raise Refused("is larger than it may be" if data else "is damaged")
        return data

    def put(self, name: str, data: bytes) -> None:
        import zstandard

        packed = zstandard.ZstdCompressor(write_checksum=True).compress(data)
        path = f"v{VERSION}/{name}"
        if not self._request(lambda opened: opened.put(path, packed)):
            raise Unavailable("has no such bucket or path")
        self._earn(len(packed) * _EARNED_BY_BYTE)

    def close(self) -> None:
        if self._opened:
            self._opened.close()
