"""Shares the machine's memory between the compiles of every build that uses one store.

A claim is a lock on as many bytes of the file `memory` as the compile may use, so the kernel keeps
the ledger and forgets a holder that dies. A claim grows with its compile. If the claims then add up
to more than there is, the smallest compile is stopped, and starts again when there is room.
"""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from buildkit.base import documents
from buildkit.base.processes import Cancelled
from buildkit.store import locks
from buildkit.store.store import Store

_LEDGER, _QUEUE = 0, 1  # Bytes that are held to change the claims, and to be next in line.
_REGION = 1 << 46  # Each claim starts at a multiple of this.
_POLL, _WATCH = 0.02, 0.2
_MOST_RESTARTS = 4


def _with_descendants(pid: int) -> list[int]:
    found = [pid]
    for each in found:
        with suppress(OSError):
            found += map(int, documents.read_bytes(f"/proc/{each}/task/{each}/children").split())
    return found


def _resident(pids: list[int]) -> int:
    pages = 0
    for pid in pids:
        with suppress(OSError, IndexError):
            pages += int(documents.read_bytes(f"/proc/{pid}/statm").split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


class Claim:
    """`limit(afresh)` gives the bytes that all claims may add up to. One alone always fits."""

    def __init__(
        self, store: Store, size: int, limit: Callable[[bool], int], cancelled: Callable[[], bool]
    ) -> None:
        self._size, self._limit, self._cancelled = min(size, _REGION - 1), limit, cancelled
        self._file = locks.opened(store, "memory")
        self._start = self._restarts = 0

    def close(self) -> None:
        os.close(self._file)

    @contextmanager
    def _ledger(self) -> Iterator[dict[int, int]]:
        """The others' claims, by where they start."""
        locks.lock(self._file, _LEDGER)
        try:
            yield dict(locks.held_by_others(self._file, _REGION, 1 << 62))
        finally:
            locks.unlock(self._file, _LEDGER)

    def try_take(self, queue: bool = False) -> bool:
        with self._ledger() as others:
            if any(locks.held_by_others(self._file, _QUEUE, _QUEUE + 1)):
                return False
            wanted = sum(others.values()) + self._size
            if others and wanted > self._limit(False) and wanted > self._limit(True):
                if queue:  # Or a stream of small compiles would keep a large one out.
                    locks.lock(self._file, _QUEUE)
                return False
            self._start = next(at for at in range(_REGION, 1 << 62, _REGION) if at not in others)
            locks.lock(self._file, self._start, self._size)
            locks.unlock(self._file, _QUEUE)
            return True

    def take(self) -> None:
        while not self.try_take(queue=True):
            if self._cancelled():
                raise Cancelled
            time.sleep(_POLL)

    def _must_give_way(self, used: int) -> bool:
        with self._ledger() as others:
            if used > self._size:
                locks.lock(self._file, self._start, used)
                self._size = used
            is_over = bool(others) and sum(others.values()) + self._size > self._limit(False)
            if not is_over or self._size > min(others.values()) or self._restarts >= _MOST_RESTARTS:
                return False
            locks.unlock(self._file, self._start, self._size)
            self._size = min(max(2 * used, self._size), _REGION - 1)
            self._restarts += 1
            return True

    def oversee(self, pid: int) -> bool:
        """Waits for a child to end. False if it was stopped for room, which there now is."""
        ended, restarts = threading.Event(), self._restarts

        def watch() -> None:
            while not ended.wait(_WATCH):
                if self._must_give_way(_resident(_with_descendants(pid))):
                    for each in _with_descendants(pid):
                        with suppress(ProcessLookupError):
                            os.kill(each, signal.SIGKILL)
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Until it is reaped, its id is its.
        finally:
            ended.set()
            watcher.join()
        if restarts != self._restarts:
            self.take()
        return restarts == self._restarts
