"""Reads the tracer's log and hashes the tools while the command runs, so that less waits for it."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from buildkit.observe.trace import Trace, is_passing
from buildkit.project.system_folders import is_installed
from buildkit.store.projects import Project

_PAUSE = 0.2  # Seconds.


def _work(project: Project, trace: Trace, ended: threading.Event) -> None:
    seen: set[str] = set()
    while not ended.wait(_PAUSE):
        importlib.import_module("buildkit.drivers.run.notes")
        known = len(trace.events)
        trace.read_more()
        read = {text for kind, _, text in trace.events[known:] if kind == "r"} - seen
        seen |= read
        if read:
            project.digests.catch_up()
        for path in read:
            if is_installed(path, project.root) and not is_passing(path) and not ended.is_set():
                project.digests.file(path)


@contextmanager
def head_start(project: Project, trace: Trace) -> Iterator[None]:
    """Leave `trace` alone while this lasts."""
    ended = threading.Event()
    worker = threading.Thread(target=_work, args=(project, trace, ended), daemon=True)
    worker.start()
    try:
        yield
    finally:
        ended.set()
        worker.join()
