"""Host buffers that upload at full speed, pinned once and lent many times."""

import ctypes
import queue
import threading
import weakref

from prover._errors import OutOfMemoryError
from prover._native import Handle, bounded


class HostPool:
    """`count` buffers of `size` bytes: pinned where there is a GPU, else ordinary."""

    def __init__(self, count: int, size: int) -> None:
        self._size = bounded("size", size, 1, bits=63)
        # A finalizer may run inside any other call, and only this queue allows for that.
        self._free: queue.SimpleQueue[Handle] = queue.SimpleQueue()
        for _ in range(bounded("count", count, 1)):
            self._free.put(Handle("host_alloc", "host_free", size, subject="the host pool"))

    def take(self, timeout: float | None = None) -> memoryview:
        """Waits for a free buffer, which still holds what its last user wrote.

        It goes back to the pool when the last view of it, or array over it, is dropped.
        """
        try:
            endless = timeout is None or timeout > threading.TIMEOUT_MAX / 2
            memory = self._free.get(timeout=None if endless else max(timeout or 0, 0))
        except queue.Empty:
            cause = f"no buffer came back within {timeout} s"
            fix = "drop the references to earlier buffers, or make the pool larger"
            raise OutOfMemoryError("the host pool", cause, fix) from None
        return _lent(memory, self._size, self._free)


class WitnessBuffers:
    """A pool for one key's generated witnesses, which grows to as many as are in use at once."""

    def __init__(self) -> None:
        self._free: dict[int, queue.SimpleQueue[Handle]] = {}

    def take(self, size: int) -> memoryview:
        free = self._free.setdefault(size, queue.SimpleQueue())
        try:
            memory = free.get_nowait()
        except queue.Empty:
            memory = Handle("host_alloc", "host_free", size, subject="the witness")
        return _lent(memory, size, free)


def _lent(memory: Handle, size: int, home: queue.SimpleQueue[Handle]) -> memoryview:
    buffer = (ctypes.c_uint8 * size).from_address(memory.address)
    weakref.finalize(buffer, home.put, memory).atexit = False
    return memoryview(buffer).cast("B")
