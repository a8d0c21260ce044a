"""Starts a step's processes, measures them, and makes sure that none outlives the build."""

from __future__ import annotations

import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from buildkit.base.documents import nameless_file

# Leads the process group. If its input ends without a word, we were interrupted or killed.
_JANITOR = """trap '' TERM; read -r word; [ "$word" ] && exit
kill -TERM 0; sleep 0.2; rm -rf -- "$1"; kill -KILL 0"""
_KILLED = re.compile(r"Killed signal terminated|(?:died due to|terminated with) signal 9|^Killed$")


class Cancelled(Exception):
    """The build has been interrupted, so nothing more may start."""


class Finished:
    def __init__(self, status: int, stdout: str = "", stderr: str = "", peak: int = 0) -> None:
        self.status, self.stdout, self.stderr, self.peak = status, stdout, stderr, peak
        self.cpu_seconds = 0.0

    @property
    def killed(self) -> bool:
        said = any(_KILLED.search(line) for line in self.stderr.splitlines())
        return self.status in (137, 143) or (self.status != 0 and said)


class Processes:
    """Runs children in the caller's own process group."""

    group: int | None = None
    scratch: str | None = None  # Where steps keep temporary files.
    cancelled = False

    def start(
        self, argv: Sequence[str], cwd: str, environment: Mapping[str, str], out: int, err: int
    ) -> subprocess.Popen[bytes]:
        if self.cancelled:
            raise Cancelled
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            process_group=self.group,
        )

    def run(self, argv: Sequence[str], cwd: str, environment: Mapping[str, str]) -> Finished:
        with nameless_file() as out, nameless_file() as err:
            try:
                child = self.start(argv, cwd, environment, out.fileno(), err.fileno())
            except OSError as error:
                return Finished(127, stderr=f"{error.filename or argv[0]}: {error.strerror}\n")
            _, waited, usage = os.wait4(child.pid, 0)
            child.returncode = status = os.waitstatus_to_exitcode(waited)
            out.seek(0), err.seek(0)
            texts = os.fsdecode(out.read()), os.fsdecode(err.read())
        finished = Finished(128 - status if status < 0 else status, *texts, usage.ru_maxrss * 1024)
        finished.cpu_seconds = usage.ru_utime + usage.ru_stime
        return finished


class GuardedProcesses(Processes):
    """Runs children in a group that is killed if we die, even by `kill -9`.

    The janitor inherits `held`, a locked descriptor, so the lock outlasts every child.
    """

    def __init__(self, scratch: str, held: int) -> None:
        self.scratch = scratch
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "buildkit-janitor", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath + ":" + os.environ.get("PATH", "")},
            pass_fds=[held],
            process_group=0,
        )
        self.group = self._janitor.pid

    def close(self, kill: bool) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._janitor.communicate(b"" if kill else b"done\n")


class Budget:
    """Holds a process back until there is a core for it, and room for its recorded peak.

    One that would be alone always runs.
    """

    def __init__(self, jobs: int, memory: int) -> None:
        self._jobs, self._memory = jobs, memory
        self._running = self._taken = 0
        self._changed = threading.Condition()

    def _fits(self, size: int) -> bool:
        return self._running < self._jobs and self._taken + size <= self._memory

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._running or self._fits(size))
            self._taken += size
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._running -= 1
                self._changed.notify_all()
