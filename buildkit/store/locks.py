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
_SPAN = struct.Struct("hhqqi4x")


def opened(store: Store, name: str = "lock") -> int:
    """A descriptor whose locks last until it is closed."""
    return os.open(store.path(name), os.O_RDWR | os.O_CREAT, 0o666)


def byte_of(name: str) -> int:
    return int(documents.digest_value(name)[:15], 16)


def lock(file: int, start: int, length: int = 1, shared: bool = False, wait: bool = True) -> bool:
    span = _SPAN.pack(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
    try:
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, span)
    except BlockingIOError:
        return False
    return True


def unlock(file: int, start: int, length: int = 1) -> None:
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, _SPAN.pack(fcntl.F_UNLCK, os.SEEK_SET, start, length, 0))


def held_by_others(file: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start and length of each lock between two bytes."""
    spans = [(start, end)]
    for low, high in spans:
        if low < high:
            asked = _SPAN.pack(fcntl.F_WRLCK, os.SEEK_SET, low, high - low, 0)
            kind, _, at, length, _ = _SPAN.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, asked))
            if kind != fcntl.F_UNLCK:
                yield at, length
                spans += [(low, at), (at + length, high)]


@contextmanager
def locked(store: Store, name: str, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was taken, which it always is when `wait` is set."""
    descriptor = opened(store)
    try:
        yield lock(descriptor, byte_of(name), 1, shared, wait)
    finally:
        os.close(descriptor)
