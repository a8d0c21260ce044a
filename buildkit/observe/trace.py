"""Builds the tracer, and reads its log as processes and the events that they caused."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain

from buildkit.base import documents
from buildkit.observe.recorder import Log, native_helper

_FAMILIES = {
    "python": re.compile(r"(?:python|pypy)[\d.]*t?"),
    "sh": re.compile(r"(?:da|ba|k|z|a|mk)?sh|busybox"),
    "make": re.compile(r"g?make"),
    "ninja": re.compile(r"ninja(?:-build)?|samu"),
}
# The kernel's files, and those that the C library reads for itself.
_PASSING = re.compile(
    r"/(?:proc|sys|run|var/run|dev(?!/shm/))(?:/|$)|/usr/(?:lib|share)/(?:locale|zoneinfo)|.*/gconv/"
    r"|/etc/(?:ld\.so\.|passwd|group|nsswitch|resolv|host|localtime|gai|selinux|ssl|mtab)"
)
_SESSION_SERVERS = re.compile(r"nscd|systemd|dbus|/dev/log|ssh|gpg|X11|nvidia|pymp-|/buildkit-")


def tracer_program(folder: str) -> str:
    here = os.path.dirname(__file__)
    headers = [f"{here}/tracer_{part}.h" for part in ("calls", "guest", "log")]
    return native_helper(folder, f"{here}/tracer.c", ["-O1"], headers)


def family_of(program: str) -> str:
    """One name for the programs that behave alike: "python" for python3.12, "sh" for dash."""
    name = os.path.basename(program)
    return next((family for family, form in _FAMILIES.items() if form.fullmatch(name)), name)


def is_passing(path: str) -> bool:
    """Whether a file describes the moment or the session, and is no input to any build."""
    return bool(_PASSING.match(path))


def is_session_server(address: str) -> bool:
    """Whether a local server is one that makes no part of a build."""
    return bool(_SESSION_SERVERS.search(address))


class Asker:
    """A process that the tracer holds stopped."""

    def __init__(self, pid: int) -> None:
        self.pid, self.program, self.cwd = pid, "", "/"
        with suppress(OSError):
            self.program = family_of(os.readlink(f"/proc/{pid}/exe"))
            self.cwd = os.readlink(f"/proc/{pid}/cwd")

    def _texts(self, name: str) -> list[str]:
        with suppress(OSError):
            return os.fsdecode(documents.read_bytes(f"/proc/{self.pid}/{name}")).split("\0")[:-1]
        return []

    @cached_property
    def argv(self) -> list[str]:
        return self._texts("cmdline")

    @cached_property
    def environment(self) -> dict[str, str]:
        return {
            name: value for name, _, value in (t.partition("=") for t in self._texts("environ"))
        }


class Process:
    """One program's run. A process that starts another program goes on as that one's parent."""

    def __init__(self, pid: int, parent: Process | None, started: int) -> None:
        self.pid, self.parent, self.started = pid, parent, started
        # The process whose program this one runs: itself, or an ancestor that it was forked from.
        self.image: Process = parent.image if parent else self
        self.program: str = parent.program if parent else ""
        self.argv: list[str] = parent.argv if parent else []
        self.cwd: str = parent.cwd if parent else ""
        self.environment: dict[str, str] = parent.environment if parent else {}
        self.executable = ""
        self.children: list[Process] = []
        self.successor: Process | None = None
        self.status: int | None = None
        self.ended = 1 << 62

    @property
    def last(self) -> Process:
        """The last program that this process ran."""
        return self.successor.last if self.successor else self

    def is_child_of(self, program: str) -> bool:
        """Also when it was started through a wrapper that gave way to it."""
        parent = self.parent
        if parent and parent.successor is self and parent.program != program:
            return parent.is_child_of(program)
        return parent is not None and parent.program == program and parent.successor is not self

    def ancestors(self) -> Iterator[Process]:
        process = self.parent
        while process:
            yield process
            process = process.parent

    def with_descendants(self) -> list[Process]:
        found = [self]
        for process in found:
            found += process.children
            found += [process.successor] if process.successor else []
        return found


Event = tuple[str, Process, str]  # A kind from tracer_log.h, who caused it, and its text.


class Trace:
    """An event's time is its index. `is_whole` is false if the log was cut short or is damaged."""

    def __init__(self, path: str) -> None:
        self.events: list[Event] = []
        self.processes: list[Process] = []
        self.is_whole = False
        self._running: dict[int, Process] = {}
        self._environments: dict[str, dict[str, str]] = {}
        self._log: Log | None = Log(path)
        self.read_more()

    def read_more(self) -> None:
        """Takes in what the tracer has added since."""
        try:
            for text in chain.from_iterable(self._log.new_blocks() if self._log else ()):
                pid, _, rest = text[1:].partition(" ")
                self._take(text[0], int(pid), rest)
        except (OSError, LookupError, ValueError):
            self.is_whole, self._log = False, None

    def _start(self, pid: int, parent: Process | None) -> Process:
        self._running[pid] = process = Process(pid, parent, len(self.events))
        self.processes.append(process)
        return process

    def _take(self, kind: str, pid: int, text: str) -> None:
        self.is_whole = kind == "Z"
        if kind == "Z":
            return
        if kind == "P":
            parent = self._running[int(text)] if self.processes else None
            process = self._start(pid, parent)
            if parent:
                parent.children.append(process)
        else:
            process = self._running[pid]
        if kind == "X":
            if process.image is process and process.program:
                process.ended = len(self.events)
                process.successor = self._start(pid, process)
                process = process.successor
            process.image, process.program, process.argv = process, family_of(text), []
            process.executable = text
            self.events.append(("X", process, ""))
        elif kind == "A":
            process.argv.append(text)
        elif kind == "C":
            process.cwd = text
        elif kind == "E":
            process.environment = self._environments.setdefault(text, {})
        elif kind == "V":
            name, _, process.environment[name] = text.partition("=")
        else:
            if kind == "Q":
                process.status, process.ended = int(text), len(self.events)
            self.events.append((kind, process, text))


def traced(tracer: str, log: str, argv: list[str]) -> list[str]:
    """`argv`, run under a tracer that asks no questions."""
    documents.write_bytes(log, b"", 0o600)
    return [tracer, log, "-1", os.devnull, *argv]
