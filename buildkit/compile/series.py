"""Lets the launcher processes of one build share their state about a remote service."""

from __future__ import annotations

import functools
import os
import site
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from buildkit.base import documents
from buildkit.store.locks import locked
from buildkit.store.projects import Project

_LAUNCHERS_REMEMBER = 60  # Seconds.


@functools.cache
def find_installed_packages() -> None:
    """The launcher starts with -S. Its prefix is part of some names, so that stays as it was."""
    if sys.flags.no_site:
        prefixes = sys.prefix, sys.exec_prefix
        site.main()
        sys.prefix, sys.exec_prefix = prefixes


class Series:
    """A file, `name`, of what they have learnt about the service that `variable` gives.

    Under `buildkit run` a build is known by its file of events. Any other is given a minute.
    """

    def __init__(self, project: Project, name: str, variable: str) -> None:
        self._store, self._path = project.store, f"{project.folder}/{name}"
        names = (variable, "BUILDKIT_EVENTS")
        self._build = documents.digest_value([os.environ.get(name) for name in names])

    def state(self) -> documents.Document:
        state = documents.read_cache(self._path)
        if state.get("build") == self._build:
            is_recent = 0 <= time.time() - state["since"] < _LAUNCHERS_REMEMBER
            if is_recent or "BUILDKIT_ENTRY" in os.environ:
                return state
        return {"build": self._build, "since": time.time()}

    @contextmanager
    def updating(self) -> Iterator[documents.Document]:
        with locked(self._store, self._path):
            yield (state := self.state())
            documents.write_cache(self._path, state)
