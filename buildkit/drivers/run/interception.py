"""The environment in which every compiler that a command starts goes through our launcher."""

from __future__ import annotations

import os
import shlex
import socket
import subprocess
import sys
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
    project: Project, given: Mapping[str, str], scratch: str, events: str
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
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("\0" + environment["BUILDKIT_ENTRY"])
        listener.listen(socket.SOMAXCONN)
        argv = [sys.executable, "-IS", f"{_HERE}/launch_server.py", str(listener.fileno())]
        server = subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    try:
        yield environment
    finally:
        server.kill()
        server.communicate()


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
