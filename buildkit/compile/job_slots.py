"""Lets a launcher run no more processes than the build tool above it was told to.

make, cargo and newer Ninjas hand out tokens through a jobserver. Where there is none, the launchers
under one tool share as many slots as its `-j`.
"""

from __future__ import annotations

import os
import re
import stat
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Protocol

from buildkit.base import documents
from buildkit.store import locks
from buildkit.store.store import Store

Release = Callable[[], object]

_JOBSERVER = re.compile(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),(\d+))")
_JOBS = re.compile(r"(?:^|\s)(?:-j|--jobs)[ =]?(\d*)")


class Slots(Protocol):
    def take(self) -> Release | None:
        """Never waits. None if all are taken."""


class Jobserver:
    """A job has one token of its own, and reads any others from the pipe."""

    def __init__(self, pipe: int) -> None:
        self._pipe, self._own = pipe, [b""]
        weakref.finalize(self, os.close, pipe)

    def take(self) -> Release | None:
        if self._own:
            own = self._own.pop()
            return lambda: self._own.append(own)
        try:
            token = os.read(self._pipe, 1)
        except BlockingIOError:
            return None
        return lambda: os.write(self._pipe, token)


class SharedSlots:
    """Every process that gives the same name draws on the same `count`."""

    def __init__(self, store: Store, name: str, count: int) -> None:
        self._store, self._name, self._count = store, name, count

    def take(self) -> Release | None:
        descriptor = locks.opened(self._store)
        first = locks.byte_of(f"slots of {self._name}")
        if any(locks.lock(descriptor, first + slot, wait=False) for slot in range(self._count)):
            return lambda: os.close(descriptor)
        os.close(descriptor)
        return None


def _lineage() -> Iterator[tuple[int, str]]:
    """The id and name of this process, then of each ancestor."""
    process = os.getpid()
    with suppress(OSError):
        while process:
            head, _, rest = documents.read_bytes(f"/proc/{process}/stat").rpartition(b")")
            yield process, os.fsdecode(head.partition(b"(")[2])
            process = int(rest.split()[1])


def _open_pipe(fifo: str | None, reads: str, writes: str) -> int | None:
    """make closes the pipe for most recipes, so it is also sought in our ancestors.

    It is opened anew, since making a shared descriptor non-blocking would break its other readers.
    """
    ends = ((f"/proc/{pid}/fd/{reads}", f"/proc/{pid}/fd/{writes}") for pid, _ in _lineage())
    for one, other in [(fifo, fifo)] if fifo else ends:
        with suppress(OSError):
            if stat.S_ISFIFO(os.stat(one).st_mode) and os.path.samefile(one, other):
                return os.open(one, os.O_RDWR | os.O_NONBLOCK)
    return None


def of_build_tool(store: Store, environment: Mapping[str, str], cores: int) -> Slots:
    tools = ((pid, name) for pid, name in _lineage() if name in ("make", "gmake", "ninja", "samu"))
    pid, name = next(tools, (0, ""))
    flags = f"{environment.get('MAKEFLAGS', '')} {environment.get('CARGO_MAKEFLAGS', '')}"
    if name in ("ninja", "samu"):
        with suppress(OSError):
            words = os.fsdecode(documents.read_bytes(f"/proc/{pid}/cmdline")).replace("\0", " ")
            flags = words if _JOBS.search(words) else flags
    servers = _JOBSERVER.findall(flags)
    if servers and (pipe := _open_pipe(*servers[-1])) is not None:
        return Jobserver(pipe)
    given = _JOBS.findall(flags)
    count = int(given[-1] or 0) if given else int(name.endswith("make"))
    return SharedSlots(store, f"process {pid}", min(count or cores, cores))
