"""Runs the launcher for the compilers of one `buildkit run`: `python -IS launch_server.py SOCKET`.

Starting Python would cost more than a small compile, and so would forking it. So this hands each
compiler that calls to a worker, which takes on that compiler's arguments, folder, environment,
descriptors and limits. A worker that can put all of those off again waits for the next.
"""

import fcntl
import gc
import os
import resource
import select
import signal
import socket
import struct
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

Perform = Callable[[list[str], int], int | None]

_DECLINED = -1
_MOST_FDS = 64
_MOST_KEPT = 128  # Workers. Any more serve one compiler each.
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE, resource.RLIMIT_STACK)


def _texts(pid: int, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _set_aside(descriptor: int) -> int:
    """Moves it clear of the numbers that a caller may use."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _MOST_FDS)
    os.close(descriptor)
    return moved


def _become(pid: int, program: str, first: int, mask: int) -> list[str] | None:
    """Returns the compiler's command; None if it sees other folders than we do."""
    if any(
        os.readlink(f"/proc/{pid}/{n}") != os.readlink(f"/proc/self/{n}")
        for n in ("ns/mnt", "root")
    ):
        return None
    os.chdir(f"/proc/{pid}/cwd")
    os.umask(mask)
    os.environ.clear()
    os.environ.update(t.partition("=")[::2] for t in _texts(pid, "environ") if t.find("=") > 0)
    tempfile.tempdir = None
    for limit in _LIMITS:
        resource.setrlimit(limit, resource.prlimit(pid, limit))
    os.sched_setaffinity(0, os.sched_getaffinity(pid))
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, pid))
    return [program, *_texts(pid, "cmdline")[first:]]


def _serve(caller: socket.socket, perform: Perform) -> None:
    pid, user, _ = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        caller.send(struct.pack("i", _DECLINED))
        return
    offer, received, _, _ = socket.recv_fds(caller, 8192, _MOST_FDS)
    numbers, _, program = os.fsdecode(offer).partition("\0")
    try:
        first, mask, *wanted = map(int, numbers.split())
        for source, number in zip([*map(_set_aside, received)], wanted, strict=True):
            os.dup2(source, number)
            os.close(source)
        argv = _become(pid, program, first, mask)
    except (OSError, ValueError):
        argv, wanted = None, []
    # The caller says nothing more, so this signal means that it is gone, and ends us too.
    fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
    status = perform(argv, pid) if argv else None
    sys.stdout.flush(), sys.stderr.flush()
    fcntl.fcntl(caller, fcntl.F_SETFL, 0)
    _let_go(wanted)
    with suppress(BrokenPipeError):  # It was interrupted with us.
        caller.send(struct.pack("i", _DECLINED if status is None else status))


def _let_go(descriptors: list[int]) -> None:
    """Whoever reads a compiler's pipes waits for the last holder."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in descriptors:
        os.close(number) if number > 2 else os.dup2(nothing, number)
    os.close(nothing)
    os.chdir("/")


def _what_would_last() -> object:
    """All that one step could leave to the next, and that `_become` could not undo."""
    gc.collect()
    streams = [os.readlink(f"/proc/self/fd/{number}") for number in range(3)]
    return (
        (streams, os.listdir("/proc/self/fd"), threading.active_count()),
        [resource.getrlimit(limit)[1] for limit in _LIMITS],
        resource.getrlimit(resource.RLIMIT_CPU),
        os.getpriority(os.PRIO_PROCESS, 0),
    )


def _work(server: socket.socket, perform: Perform, is_reusable: Callable[[], bool]) -> None:
    os.closerange(3, _MOST_FDS)
    _let_go([0, 1, 2])
    at_first = _what_would_last()
    while handed := socket.recv_fds(server, 1, 1)[1]:
        with socket.socket(fileno=_set_aside(handed[0])) as caller:
            _serve(caller, perform)
        if not is_reusable() or _what_would_last() != at_first:
            return
        with suppress(ConnectionError):
            server.send(b".")


class _Workers:
    def __init__(self, listener: socket.socket, work: Callable[[socket.socket], None]) -> None:
        self._listener, self._work = listener, work
        self.all: list[socket.socket] = []
        self._free: list[socket.socket] = []

    def hear(self, worker: socket.socket) -> None:
        """It is free again, or has ended."""
        with suppress(ConnectionError):
            if worker.recv(1):
                return self._free.append(worker)
        self._drop(worker)

    def _drop(self, worker: socket.socket) -> None:
        self._free = [each for each in self._free if each is not worker]
        self.all.remove(worker)
        worker.close()

    def hand_over(self, caller: socket.socket) -> None:
        while self._free:
            with suppress(ConnectionError):  # `hear` drops one that has ended.
                socket.send_fds(self._free.pop(), [b"."], [caller.fileno()])
                return
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.all.append(ours)
        socket.send_fds(ours, [b"."], [caller.fileno()])
        with theirs:
            self._start(theirs, caller)
        if len(self.all) > _MOST_KEPT:
            self._drop(ours)

    def _start(self, server: socket.socket, caller: socket.socket) -> None:
        if os.fork() == 0:
            try:
                for each in (*self.all, self._listener, caller):
                    each.close()
                server = socket.socket(fileno=_set_aside(server.detach()))
                self._work(server)
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)


def main(listener: socket.socket) -> None:
    """Ends when its input does."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    from buildkit.drivers.run import intercepted  # Only now is it on the path.

    def work(server: socket.socket) -> None:
        signal.signal(signal.SIGINT, usual)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _work(server, intercepted.perform, intercepted.leaves_no_state)

    intercepted.load_ahead()
    workers = _Workers(listener, work)
    while sys.stdin not in (ready := select.select([listener, sys.stdin, *workers.all], [], [])[0]):
        for worker in [each for each in workers.all if each in ready]:
            workers.hear(worker)
        if listener in ready:
            with listener.accept()[0] as caller:
                workers.hand_over(caller)


if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [*(entry for entry in sys.path if entry != here), here.rsplit("/", 3)[0]]
    main(socket.socket(fileno=int(sys.argv[1])))
