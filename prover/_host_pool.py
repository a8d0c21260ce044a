"""Host buffers that upload at full speed, pinned once and lent many times."""

import ctypes
import queue
import weakref

from prover._errors import OutOfMemoryError
from prover._native import Handle, bounded


class HostPool:
    """`count` buffers of `size` bytes: pinned where there is a GPU, else ordinary."""

    def __init__(self, count: int, size: int) -> None:
        self._buffer_type = ctypes.c_uint8 * bounded("size", size, 1, bits=63)
        # A finalizer may run inside any other call, and only this queue allows for that.
        self._free: queue.SimpleQueue[Handle] = queue.SimpleQueue()
        for _ in range(bounded("count", count, 1)):
            self._free.put(Handle("host_alloc", "host_free", size, subject="the host pool"))

    def take(self, timeout: float | None = None) -> memoryview:
        """Waits for a free buffer, which still holds what its last user wrote.

        It goes back to the pool when the last view of it, or array over it, is dropped.
        """
        try:
            memory = self._free.get(timeout=timeout)
        except queue.Empty:
            cause = f"no buffer came back within {timeout} s"
            fix = "drop the references to earlier buffers, or make the pool larger"
            raise OutOfMemoryError("the host pool", cause, fix) from None
        buffer = self._buffer_type.from_address(memory.address)
        weakref.finalize(buffer, self._free.put, memory).atexit = False
        return memoryview(buffer).cast("B")
