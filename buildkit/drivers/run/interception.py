"""The environment in which every compiler that a command starts goes through our launcher."""

from __future__ import annotations

import os
import select
import shlex
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from buildkit.base import documents
from buildkit.observe.recorder import native_helper
from buildkit.project.environment import which
from buildkit.store.projects import Project

_HERE = os.path.dirname(os.path.abspath(__file__))


def interceptor_library(folder: str) -> str:
    return native_helper(folder, f"{_HERE}/intercept.c", ["-O1", "-shared", "-fPIC"])


@contextmanager
def intercepting(
    project: Project, given: Mapping[str, str], scratch: str, events: str, may_compile: bool
) -> Iterator[dict[str, str]]:
    """The launcher serves that environment for as long as this lasts."""
    library = interceptor_library(tools := project.store.path("tools"))
    if " " in library or ":" in library:  # LD_PRELOAD splits at both.
        os.symlink(library, library := f"{scratch}/intercept.so")
    environment = {
        **given,
        "LD_PRELOAD": f"{library} {given.get('LD_PRELOAD', '')}".strip(),
        "BUILDKIT_PRELOAD": library,
        "BUILDKIT_ENTRY": f"/buildkit-{os.urandom(16).hex()}",
        "BUILDKIT_ROOT": project.root,
        "BUILDKIT_STORE": project.store.folder,
        "BUILDKIT_EVENTS": events,
        "CCACHE_DISABLE": "1",  # It then starts the compiler, which we catch.
        "ASAN_OPTIONS": "verify_asan_link_order=0:" + given.get("ASAN_OPTIONS", ""),
    }
    _bypass_sccache(environment, tools)
    with _serving(environment["BUILDKIT_ENTRY"], at_once=may_compile):
        yield environment


@contextmanager
def _serving(name: str, at_once: bool) -> Iterator[None]:
    """Unless `at_once`, the server starts when a compiler calls: most such runs have none."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind("\0" + name)
    listener.listen(socket.SOMAXCONN)
    ended, end = os.pipe()

    def serve() -> None:
        with listener:
            if not at_once and ended in _readable(listener.fileno(), ended):
                return
            argv = [sys.executable, "-IS", f"{_HERE}/launch_server.py", str(listener.fileno())]
            server = subprocess.Popen(argv, stdin=ended, pass_fds=[listener.fileno()])
        _readable(ended)
        server.kill()
        server.wait()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield
    finally:
        os.close(end)
        thread.join()
        os.close(ended)


def _readable(*descriptors: int) -> list[int]:
    """Waits for one."""
    waiting = select.poll()
    for each in descriptors:
        waiting.register(each, select.POLLIN)
    return [each for each, _ in waiting.poll()]


def _bypass_sccache(environment: dict[str, str], tools: str) -> None:
    """sccache has no switch, and compiles in a server, where nothing can be observed."""
    wrapper = environment.get("RUSTC_WRAPPER", "")
    wraps_rustc = os.path.basename(wrapper) == "sccache"
    real = which(wrapper if wraps_rustc else "sccache", environment)
    if real is None or real.startswith(tools):
        return
    script = f'#!/bin/sh\ncase "$1" in -*) exec {shlex.quote(real)} "$@" ;; esac\nexec "$@"\n'
    folder = f"{tools}/sccache-{documents.digest_value(script)[:16]}"
    if not os.path.exists(f"{folder}/sccache"):
        documents.write_bytes(f"{folder}/sccache", os.fsencode(script), 0o555)
    environment["PATH"] = f"{folder}:{environment.get('PATH', os.defpath)}"
    if wraps_rustc:
        environment["RUSTC_WRAPPER"] = f"{folder}/sccache"
