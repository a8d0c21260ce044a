"""Runs the launcher for the compilers of one `buildkit run`: `python -IS launch_server.py SOCKET`.

Starting Python would cost more than a small compile. So this forks for each compiler that calls,
and the child takes on that compiler's arguments, folder, environment, descriptors and limits.
"""

import fcntl
import os
import resource
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

_DECLINED = -1
_MOST_FDS = 64
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE, resource.RLIMIT_STACK)


def _texts(pid: int, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _become(pid: int, offer: bytes, received: list[int]) -> list[str] | None:
    """Returns the compiler's command; None if it sees other folders than we do."""
    if any(
        os.readlink(f"/proc/{pid}/{n}") != os.readlink(f"/proc/self/{n}")
        for n in ("ns/mnt", "root")
    ):
        return None
    numbers, _, program = os.fsdecode(offer).partition("\0")
    first, mask, *wanted = map(int, numbers.split())
    os.chdir(f"/proc/{pid}/cwd")
    os.umask(mask)
    os.environ.clear()
    os.environ.update(t.partition("=")[::2] for t in _texts(pid, "environ") if t.find("=") > 0)
    for limit in _LIMITS:
        resource.setrlimit(limit, resource.prlimit(pid, limit))
    os.sched_setaffinity(0, os.sched_getaffinity(pid))
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, pid))
    aside = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, _MOST_FDS) for each in received]
    os.closerange(3, _MOST_FDS)
    for source, number in zip(aside, wanted, strict=True):
        os.dup2(source, number)
        os.close(source)
    return [program, *_texts(pid, "cmdline")[first:]]


def _serve(accepted: socket.socket, perform: Callable[[list[str], int], int | None]) -> None:
    caller = socket.socket(fileno=fcntl.fcntl(accepted, fcntl.F_DUPFD_CLOEXEC, _MOST_FDS))
    accepted.close()
    pid, user, _ = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    offer, received, _, _ = socket.recv_fds(caller, 8192, _MOST_FDS)
    try:
        argv = _become(pid, offer, received) if user == os.geteuid() else None
    except (OSError, ValueError):
        argv = None
    # The caller says nothing more, so this signal means that it is gone, and ends us too.
    fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
    status = perform(argv, pid) if argv else None
    sys.stdout.flush(), sys.stderr.flush()
    with suppress(BrokenPipeError):  # It was interrupted with us.
        caller.send(struct.pack("i", _DECLINED if status is None else status))


def main(listener: socket.socket) -> None:
    """Ends when its input does."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        from buildkit.drivers.run import intercepted  # A run with nothing to do never gets here.

        intercepted.prepare_for_another()
        with listener.accept()[0] as accepted:
            if os.fork() == 0:
                try:
                    signal.signal(signal.SIGINT, usual)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    listener.close()
                    _serve(accepted, intercepted.perform)
                except Exception:
                    sys.excepthook(*sys.exc_info())
                finally:
                    os._exit(0)


if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [*(entry for entry in sys.path if entry != here), here.rsplit("/", 3)[0]]
    main(socket.socket(fileno=int(sys.argv[1])))
