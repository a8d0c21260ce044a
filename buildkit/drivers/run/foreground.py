"""Runs the user's command under the tracer as a shell would: on our terminal, with our signals."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from buildkit.base import documents
from buildkit.observe.trace import Asker

_LONGEST_QUESTION = 16384


@contextmanager
def _forwarding_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[list[int]]:
    """Yields the signals that came before there was a child."""
    early: list[int] = []

    def forward(number: int, _: object) -> None:
        if not children:
            early.append(number)
        elif number != signal.SIGINT or not os.isatty(0):  # A terminal has told the child itself.
            children[0].send_signal(number)

    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, forward) for number in heeded}
    try:
        yield early
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def execute(
    tracer: str,
    log: str,
    words: list[str],
    environment: dict[str, str],
    quiet_stdout: bool,
    settled: list[str],
    answer: Callable[[Asker, str], bytes],
    meanwhile: Callable[[], object],
) -> int:
    """`answer` is called before a process learns the date of a file that is not `settled`."""
    documents.write_bytes(listed := f"{log}-settled", os.fsencode("\0".join([*settled, ""])))
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    children: list[subprocess.Popen[bytes]] = []
    with ours, _forwarding_signals(children) as early:
        with theirs:
            theirs.set_inheritable(True)
            argv = [tracer, log, str(theirs.fileno()), listed, *words]
            stdout = sys.stderr if quiet_stdout else None
            children.append(subprocess.Popen(argv, env=environment, stdout=stdout, close_fds=False))
        for number in early:
            children[0].send_signal(number)
        meanwhile()
        with suppress(ConnectionError):
            while question := ours.recv(_LONGEST_QUESTION):
                pid, _, path = os.fsdecode(question).partition(" ")
                ours.send(answer(Asker(int(pid)), path))
        status = children[0].wait()
    return status if status >= 0 else 128 - status


def our_streams() -> set[str]:
    """The files that the user has redirected the command to."""
    return {os.path.realpath(f"/proc/self/fd/{number}") for number in (1, 2)}
