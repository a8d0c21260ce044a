"""Adds what the tracer saw of a step to what the recorder logged of it.

The recorder knows which variables a step reads, and each file's state when it was opened. The
tracer sees what goes round the C library: static programs, Go, the loader, raw system calls.
"""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator

from buildkit.observe.recorder import MOST_EVENTS, Log, Recording
from buildkit.observe.trace import is_passing, is_session_server, traced, tracer_program

UNTIMED = "0 0 "  # In place of the inode and ctime, which the tracer does not log.
_OUT_OF_SIGHT = ("it uses io_uring", "it sees other folders")  # For the recorder too.
_WRITES = dict.fromkeys("wntus<>h", "w") | {"m": "m"}


def under_tracer(recording: Recording, argv: list[str]) -> list[str]:
    tracer = recording.environment["BUILDKIT_TRACER"] = tracer_program(recording.tools)
    return traced(tracer, recording.trace_log, argv)


class TracedStep:
    """`is_whole` says that every process was followed to its end."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self.is_whole = recording, False
        self._events: dict[tuple[str, str], None] = {}
        self._is_cmake: dict[str, bool] = {}
        self._lost_sight = False
        try:
            for block in Log(recording.trace_log).new_blocks():
                for event in block:
                    self._take(event[0], *event[1:].partition(" ")[::2])
                if len(self._events) > MOST_EVENTS:
                    raise ValueError("too many events")
        except (OSError, ValueError, IndexError):
            self.is_whole = False

    def _take(self, kind: str, pid: str, text: str) -> None:
        self.is_whole = kind == "Z" and not self._lost_sight
        if kind in "PX":
            is_cmake = self._is_cmake.get(text, False) or text.endswith("/cmake")
            self._is_cmake[pid] = is_cmake
        self._lost_sight |= kind == "o"
        if kind in "XrFadlok" or kind in _WRITES:
            self._events["f" if kind == "F" and self._is_cmake.get(pid) else kind, text] = None

    def beyond(self, recorded: Iterable[str]) -> Counter[str]:
        """The events that the recorder's lack, in its form."""
        known: dict[str, set[str]] = {}
        inodes = set()
        for event in recorded if self._events else ():
            kind, path = event[0], event[1:]
            if kind in "rdtx":
                inode, _, path = path.split(" ", 2)
                inodes.add((kind == "d", int(inode)))
            known.setdefault(path.replace("/./", "/"), set()).add(kind)
        return Counter(self._translated(known, inodes))

    def _translated(
        self, known: dict[str, set[str]], inodes: set[tuple[bool, int]]
    ) -> Iterator[str]:
        ours = self._recording.scratch, self._recording.tools
        for kind, text in self._events:
            logged = known.get(text.replace("/./", "/"), set())
            if kind == "o":
                yield from ["O" + text] * (text in _OUT_OF_SIGHT)
            elif kind == "k":
                if not is_session_server(text) and not text.startswith((*ours, "/proc/")):
                    yield f"Oit asked the server at {text}"
            elif text[:1] != "/" or text.startswith(ours) or text.endswith(" (deleted)"):
                continue
            elif kind in _WRITES:
                yield _WRITES[kind] + text
            elif is_passing(text) or (logged and kind in "fFal"):
                continue
            elif kind in "al":
                yield kind + text
            elif logged.isdisjoint("d" if kind == "d" else "rtx"):
                yield from _present(kind, text, inodes)


def _present(kind: str, path: str, recorded: set[tuple[bool, int]]) -> Iterator[str]:
    try:
        status = os.stat(path)
    except OSError:
        yield f"r{UNTIMED}{path}" if kind in "rX" else "f" + path  # Gone since: it cannot hold.
        return
    is_folder = stat.S_ISDIR(status.st_mode)
    if (is_folder, status.st_ino) in recorded and os.path.realpath(path) == path:
        return  # The tracer also logs a file by where its links lead.
    if kind == ("d" if is_folder else "r") and (is_folder or stat.S_ISREG(status.st_mode)):
        yield kind + UNTIMED + path
    elif kind == "X":
        yield "x" + UNTIMED + path
    else:
        yield ("D" if is_folder else kind if kind == "f" else "F") + path
