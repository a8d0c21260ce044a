"""Witnesses in anonymous memory files, which reach no disk and end with their last user.

The daemon opens the client's descriptor through /proc. The secret in the file's name shows that the
request came from its owner, and the seal that no one can shrink it under the daemon's mapping.
"""

import mmap
import os
import secrets
import weakref
from typing import Any, Self

from prover import _arrays, _memory_file
from prover._daemon.protocol import messages
from prover._native import bounded


class SharedBuffer(mmap.mmap):
    """Writable memory that a daemon on this machine reads where it lies."""

    reference: Any
    _address: int

    def __new__(cls, size: int) -> Self:
        secret = secrets.token_hex(16)
        descriptor = _memory_file.create(f"prover-{secret}")
        try:
            os.ftruncate(descriptor, bounded("size", size, 1, bits=63))
            _memory_file.forbid_shrinking(descriptor)
            buffer = super().__new__(cls, descriptor, size)
        except BaseException:
            os.close(descriptor)
            raise
        weakref.finalize(buffer, os.close, descriptor)
        buffer.reference = messages.SharedMemory(
            pid=os.getpid(), descriptor=descriptor, secret=secret
        )
        buffer._address = _arrays.borrow(buffer, "the shared buffer").address
        return buffer

    def offsets_of(self, parts: list[_arrays.Borrowed]) -> list[int] | None:
        """Where each part lies in this buffer, if all do."""
        spans = [(part.address - self._address if part.size else 0, part.size) for part in parts]
        inside = not self.closed and all(0 <= at <= len(self) - size for at, size in spans)
        return [at for at, _ in spans] if inside else None


def attach(reference: Any, size: int) -> mmap.mmap | None:
    """Maps a client's buffer; None if it cannot be reached or is not what it should be."""
    name = f"/memfd:prover-{reference.secret} (deleted)"
    path = f"/proc/{reference.pid}/fd/{reference.descriptor}"
    try:
        handle = os.open(path, os.O_PATH)  # Opens nothing, whatever the descriptor turns out to be.
    except OSError:
        return None
    try:
        if os.readlink(f"/proc/self/fd/{handle}") != name:
            return None
        with open(f"/proc/self/fd/{handle}", "rb") as file:
            if _memory_file.can_shrink(file.fileno()):
                return None
            return mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ)
    except (OSError, ValueError):
        return None
    finally:
        os.close(handle)
