"""Locks that the kernel drops when their holder dies, so that none is ever left over.

All of a store's locks are single bytes of one empty file. They belong to an open file and not to
a process, so they also keep threads apart.
"""

from __future__ import annotations

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from buildkit.base import documents
from buildkit.store.store import Store

IN_USE = "in use"  # Shared by everything that adds to the store; collection takes it alone.


@contextmanager
def locked(store: Store, name: str, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was taken, which it always is when `wait` is set."""
    descriptor = os.open(store.path("lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        byte = int(documents.digest_value(name)[:15], 16)
        kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
        span = struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, span)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        os.close(descriptor)
