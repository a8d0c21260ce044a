"""Anonymous files in memory. Pythons built for an old glibc, as conda's are, lack these calls."""

import ctypes
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prover._errors import FaultError, ProverError

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _GET_SEALS = 1033, 1034
_SEAL_SHRINK = 2


def create(name: str) -> int:
    """A descriptor for a new, empty file."""
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if descriptor < 0:
        cause = f"it cannot be made: {os.strerror(ctypes.get_errno())}"
        raise FaultError("a file in memory", cause, "check the limit on open files (ulimit -n)")
    return descriptor


@contextmanager
def as_path(file: object, subject: str) -> Iterator[Any]:
    """A path as it is; for a file's contents, a path that holds them during the block."""
    if not isinstance(file, bytearray | memoryview) and not (
        isinstance(file, bytes) and b"\0" in file
    ):
        yield file
        return
    with open(create("contents"), "wb") as copy:
        copy.write(file)
        copy.flush()
        path = f"/proc/self/fd/{copy.fileno()}"
        try:
            yield path
        except ProverError as error:
            if error.subject != path:
                raise
            raise type(error)(subject, error.cause, error.fix) from None


def forbid_shrinking(descriptor: int) -> None:
    fcntl.fcntl(descriptor, _ADD_SEALS, _SEAL_SHRINK)


def can_shrink(descriptor: int) -> bool:
    return not fcntl.fcntl(descriptor, _GET_SEALS) & _SEAL_SHRINK
