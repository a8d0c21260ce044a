"""Has Ninja schedule the edges that may be out of date.

Ninja gets a plan with only those edges, and with outputs that never exist, so it runs every one
and consults no timestamp. Each of its commands is the relay, which hands the edge back to us.
"""

from __future__ import annotations

import os
import select
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.go_between import listening
from buildkit.observe.recorder import native_helper
from buildkit.project.toolchain import packaged_program
from buildkit.tools.ninja_graph import Graph


def relay_program(folder: str) -> str:
    return native_helper(folder, os.path.join(os.path.dirname(__file__), "relay.c"), [])


def _plan_text(graph: Graph, planned: list[int]) -> str:
    lines = [f"pool {name}\n depth = {depth}" for name, depth in graph["pools"].items()]
    lines.append("rule step\n command = exec ./relay $out")
    included = set(planned)
    for index in planned:
        edge = graph["edges"][index]
        after = " ".join(str(other) for other in edge["after"] if other in included)
        lines.append(f"build {index}: {'step' if edge['command'] else 'phony'} {after}")
        lines += [f" pool = {edge['pool']}"] if edge["pool"] and edge["command"] else []
    return "\n".join(lines) + "\n"


class Schedule:
    """Calls `do` on threads, for each planned edge in order, until one returns False."""

    def __init__(self, runner: Runner, graph: Graph, jobs: int, do: Callable[[int], bool]) -> None:
        self._runner, self._graph, self._jobs, self._do = runner, graph, jobs, do
        self._early: dict[int, Future[bool]] = {}

    def start_early(self, index: int) -> None:
        """Starts an edge that waits for no other, before the plan is known. Ninja joins it."""
        if self._graph["edges"][index]["pool"] or self._jobs == 1:  # Ninja must count those.
            return
        future = self._early[index] = Future()

        def work() -> None:
            try:
                future.set_result(self._do(index))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()

    def run(self, planned: list[int]) -> None:
        def do(index: int) -> bool:
            return self._early[index].result() if index in self._early else self._do(index)

        away = self._runner.executor.jobs if self._runner.executor else 0
        _run_ninja(self._runner, self._graph, planned, self._jobs + away, do)
        for future in self._early.values():
            future.result()  # After a failure, Ninja may have stopped without asking for it.


def _run_ninja(
    runner: Runner, graph: Graph, planned: list[int], jobs: int, do: Callable[[int], bool]
) -> None:
    folder = runner.processes.scratch
    assert folder is not None
    relay = relay_program(runner.project.store.path("tools"))
    documents.write_bytes(f"{folder}/build.ninja", os.fsencode(_plan_text(graph, planned)))
    for name in ("socket", "relay"):
        documents.discard(f"{folder}/{name}")
    os.symlink(relay, f"{folder}/relay")  # Ninja's files cannot spell every path.
    raised: list[BaseException] = []
    refused: list[int] = []

    def serve(connection: socket.socket) -> None:
        with connection:
            try:
                index = int(connection.recv(32))
                succeeded = do(index)
                refused.extend([] if succeeded else [index])
            except BaseException as error:
                raised.append(error)
                succeeded = False
            with suppress(OSError):
                connection.send(b"\0" if succeeded else b"\1")

    command = [packaged_program("ninja", runner.environment), "-j", str(jobs)]
    with listening(folder, "socket", jobs + 16) as (listener, _):
        said = b""
        pipes = subprocess.PIPE, subprocess.STDOUT
        ninja = runner.processes.start(command, folder, runner.environment, *pipes)
        assert ninja.stdout is not None
        with ninja.stdout:
            while True:
                watched = [listener.fileno(), ninja.stdout.fileno()]
                if listener.fileno() in select.select(watched, [], [])[0]:
                    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
                elif block := os.read(ninja.stdout.fileno(), 1 << 16):
                    said = (said + block)[-2000:]
                else:
                    break
    status = ninja.wait()
    if raised:
        raise raised[0]
    if status != 0 and not refused:
        last = os.fsdecode(said).strip().rpartition("\n")[2]
        raise BuildFailed("Ninja stopped", last or "it was killed", "run `buildkit build` again")
