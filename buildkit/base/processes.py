"""Starts a step's processes, measures them, and makes sure that none outlives the build."""

from __future__ import annotations

import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from buildkit.base.documents import nameless_file

# Leads the process group. If its input ends without a word, we were interrupted or killed.
_JANITOR = """trap '' TERM; read -r word; [ "$word" ] && exit
kill -TERM 0; sleep 0.2; rm -rf -- "$1"; kill -KILL 0"""
_KILLED = re.compile(r"Killed signal terminated|(?:died due to|terminated with) signal 9|^Killed$")


class Cancelled(Exception):
    """The build has been interrupted, so nothing more may start."""


class Finished:
    remote = False  # It ran on another machine.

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

    def __init__(self) -> None:
        self._of_thread = threading.local()

    @contextmanager
    def overseen(self, oversee: Callable[[int], bool]) -> Iterator[None]:
        """`oversee` waits for each child of this thread, and returns False to have it run again."""
        self._of_thread.oversee = oversee
        try:
            yield
        finally:
            self._of_thread.oversee = None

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
            close_fds=self.group is not None,  # A launcher passes make's jobserver on.
        )

    @contextmanager
    def _messages(self, kept: int) -> Iterator[int]:
        """A child's standard error. On leaving, all that it said is in the file `kept`."""
        yield kept

    def run(self, argv: Sequence[str], cwd: str, environment: Mapping[str, str]) -> Finished:
        oversee = getattr(self._of_thread, "oversee", None)
        is_done = False
        while not is_done:
            with nameless_file() as out, nameless_file() as err:
                with self._messages(err.fileno()) as messages:
                    try:
                        child = self.start(argv, cwd, environment, out.fileno(), messages)
                    except OSError as error:
                        said = f"{error.filename or argv[0]}: {error.strerror}\n"
                        return Finished(127, stderr=said)
                    is_done = oversee is None or oversee(child.pid)
                    _, waited, usage = os.wait4(child.pid, 0)
                child.returncode = status = os.waitstatus_to_exitcode(waited)
                out.seek(0), err.seek(0)
                texts = os.fsdecode(out.read()), os.fsdecode(err.read())
        finished = Finished(128 - status if status < 0 else status, *texts, usage.ru_maxrss * 1024)
        finished.cpu_seconds = usage.ru_utime + usage.ru_stime
        return finished


class TerminalProcesses(Processes):
    """Children write their messages to a terminal, so that they colour them."""

    @contextmanager
    def _messages(self, kept: int) -> Iterator[int]:
        import tty

        ours, theirs = os.openpty()
        tty.setraw(theirs)

        def copy() -> None:
            with suppress(OSError):  # This is how a terminal ends.
                while block := os.read(ours, 1 << 16):
                    os.write(kept, block)
            os.close(ours)

        copier = threading.Thread(target=copy, daemon=True)
        copier.start()
        try:
            yield theirs
        finally:
            os.close(theirs)
        copier.join()


class GuardedProcesses(Processes):
    """Runs children in a group that is killed if we die, even by `kill -9`.

    The janitor inherits `held`, a locked descriptor, so the lock outlasts every child.
    """

    def __init__(self, scratch: str, held: int) -> None:
        super().__init__()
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
