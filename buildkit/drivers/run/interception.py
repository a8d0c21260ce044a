"""The environment in which every compiler that a command starts goes through our launcher."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping

from buildkit.base import documents
from buildkit.observe.recorder import native_helper
from buildkit.project.environment import which
from buildkit.store.projects import Project

_HERE = os.path.dirname(os.path.abspath(__file__))
_ENTRY = f"{_HERE}/intercepted.py"


def intercepting(
    project: Project, given: Mapping[str, str], scratch: str, events: str
) -> dict[str, str]:
    tools = project.store.path("tools")
    library = native_helper(tools, f"{_HERE}/intercept.c", ["-O1", "-shared", "-fPIC"])
    if " " in library or ":" in library:  # LD_PRELOAD splits at both.
        os.symlink(library, library := f"{scratch}/intercept.so")
    environment = {
        **given,
        "LD_PRELOAD": f"{library} {given.get('LD_PRELOAD', '')}".strip(),
        "BUILDKIT_PRELOAD": library,
        "BUILDKIT_PYTHON": sys.executable,
        "BUILDKIT_ENTRY": _ENTRY,
        "BUILDKIT_ROOT": project.root,
        "BUILDKIT_STORE": project.store.folder,
        "BUILDKIT_EVENTS": events,
        "CCACHE_DISABLE": "1",  # It then starts the compiler, which we catch.
        "ASAN_OPTIONS": "verify_asan_link_order=0:" + given.get("ASAN_OPTIONS", ""),
    }
    _route_sccache(environment, tools)
    return environment


def _route_sccache(environment: dict[str, str], tools: str) -> None:
    """sccache has no switch, and compiles in a server. A stand-in leaves it only rustc's work."""
    wrapper = environment.get("RUSTC_WRAPPER", "")
    wraps_rustc = os.path.basename(wrapper) == "sccache"
    real = which(wrapper if wraps_rustc else "sccache", environment)
    if real is None or real.startswith(tools):
        return
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", _ENTRY, real])} "$@"\n'
    folder = f"{tools}/sccache-{documents.digest_value(script)[:16]}"
    documents.write_bytes(f"{folder}/sccache", os.fsencode(script), 0o555)
    environment["PATH"] = f"{folder}:{environment.get('PATH', os.defpath)}"
    if wraps_rustc:
        environment["RUSTC_WRAPPER"] = f"{folder}/sccache"
