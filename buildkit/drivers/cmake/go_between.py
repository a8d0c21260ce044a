"""Intercepts the compiler probes, downloads and git commands that a step starts.

CMake runs unchanged, with go_between.c preloaded, and leaves no trace of it in the work tree.
"""

from __future__ import annotations

import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.observe.recorder import Recording, native_helper

_PACKET = (1 << 15) - 1


@dataclass
class Asker:
    """A process that waits for an answer. `environment` has none of our own additions."""

    path: str  # Its program, or the script that it is about to read.
    argv: list[str]
    cwd: str
    environment: dict[str, str]
    reads_script: bool
    is_child_of_cmake: bool


Answer = Callable[[Asker], Finished | None]


def library(folder: str) -> str:
    source = os.path.join(os.path.dirname(__file__), "go_between.c")
    return native_helper(folder, source, ["-O1", "-shared", "-fPIC", "-ldl"])


@contextmanager
def listening(folder: str, name: str, backlog: int = 64) -> Iterator[tuple[socket.socket, str]]:
    """A socket in `folder`, and an address for it, which has room for only 107 bytes."""
    handle = os.open(folder, os.O_PATH)
    try:
        fits = len(os.fsencode(f"{folder}/{name}")) < 107
        address = f"{folder if fits else f'/proc/{os.getpid()}/fd/{handle}'}/{name}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            listener.listen(backlog)
            yield listener, address
    finally:
        os.close(handle)


def _words(path: str) -> list[str]:
    return os.fsdecode(documents.read_bytes(path)).split("\0")[:-1]


def _is_child_of_cmake(pid: int) -> bool:
    parent = int(documents.read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])
    return documents.read_bytes(f"/proc/{parent}/comm") == b"cmake\n"


def _asker(pid: int, question: str, recording: Recording) -> Asker:
    original, ours = recording.original, recording.environment
    theirs = dict(each.partition("=")[::2] for each in _words(f"/proc/{pid}/environ"))
    for name in list(theirs):
        is_added = name.startswith("BUILDKIT_") or theirs[name] == ours.get(name)
        if is_added or name == "LD_PRELOAD":
            del theirs[name]
            theirs.update({name: original[name]} if name in original else {})
    argv, cwd = _words(f"/proc/{pid}/cmdline"), os.readlink(f"/proc/{pid}/cwd")
    return Asker(question[1:], argv, cwd, theirs, question[:1] == "s", _is_child_of_cmake(pid))


def _reply(connection: socket.socket, finished: Finished) -> None:
    for stream, text in ((b"1", finished.stdout), (b"2", finished.stderr)):
        data = os.fsencode(text)
        for at in range(0, len(data), _PACKET):
            connection.send(stream + data[at : at + _PACKET])
    connection.send(b"x" + bytes([finished.status & 255]))


@contextmanager
def serving(recording: Recording, answer: Answer, every_program: bool) -> Iterator[None]:
    """Answers for the command that runs in `recording`. An answer of None lets it carry on.

    Without `every_program`, git is the only program that asks when it starts.
    """
    raised: list[BaseException] = []

    def serve(connection: socket.socket) -> None:
        question = os.fsdecode(connection.recv(1 << 13))
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid = struct.unpack("3i", peer)[0]
        try:
            asker = _asker(pid, question, recording)
        except OSError:
            return  # It is gone, or this system hides it.
        if finished := answer(asker):
            with suppress(OSError):
                _reply(connection, finished)

    def accept(listener: socket.socket) -> None:
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:
                return
            with connection:
                try:
                    serve(connection)
                except BaseException as error:
                    raised.append(error)

    os.symlink(library(recording.tools), preloaded := f"{recording.scratch}/go_between.so")
    with listening(recording.scratch, "go_between") as (listener, address):
        if set(" :$").isdisjoint(preloaded):  # LD_PRELOAD could not name it.
            environment = recording.environment
            environment["LD_PRELOAD"] = f"{preloaded} {environment['LD_PRELOAD']}"
            environment["BUILDKIT_GO_BETWEEN"] = address
            environment.update({"BUILDKIT_PROBES": "1"} if every_program else {})
        server = threading.Thread(target=accept, args=[listener], daemon=True)
        server.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
        server.join()
    if raised:
        raise raised[0]
