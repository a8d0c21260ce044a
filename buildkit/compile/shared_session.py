"""Connects a build to the shared cache, and gives its one warning at the end."""

from __future__ import annotations

import os
import site
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from buildkit.base import documents
from buildkit.base.errors import BuildkitError
from buildkit.compile.shared import SharedSteps
from buildkit.store.locks import locked
from buildkit.store.projects import Project
from buildkit.store.remote.location import Unavailable
from buildkit.store.remote.remote import Remote

_LAUNCHERS_REMEMBER = 60  # Seconds.


@contextmanager
def connected(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> Iterator[SharedSteps | None]:
    """Yields None if the extra is missing. Even a failed build waits for its uploads."""
    _find_installed_packages()
    series = _Series(project) if launcher else None
    try:
        remote = Remote(project.store, os.environ)
    except Unavailable as error:
        if series is None or series.conclude(None):
            warn(f"warning: the shared cache {error}; building without it")
        remote = None
    if remote is None:
        yield None
        return
    if series:
        series.resume(remote)
    try:
        yield SharedSteps(project, remote)
        remote.flush()
    except BuildkitError:
        remote.flush()
        raise
    finally:
        remote.close()
        if (series is None or series.conclude(remote)) and remote.warning:
            warn(remote.warning)


def _find_installed_packages() -> None:
    """The launcher starts with -S. Its prefix is part of some names, so that stays as it was."""
    if sys.flags.no_site:
        prefixes = sys.prefix, sys.exec_prefix
        site.main()
        sys.prefix, sys.exec_prefix = prefixes


class _Series:
    """Each launcher is a process, so those of one build keep their allowance and warning in a file.

    Under `buildkit run` a build is known by its file of events. Any other is given a minute.
    """

    def __init__(self, project: Project) -> None:
        self._store, self._path = project.store, f"{project.folder}/remote"
        names = ("BUILDKIT_REMOTE", "BUILDKIT_EVENTS")
        self._build = documents.digest_value([os.environ.get(name) for name in names])

    def _state(self) -> documents.Document:
        state = documents.read_cache(self._path)
        if state.get("build") == self._build:
            is_recent = 0 <= time.time() - state["since"] < _LAUNCHERS_REMEMBER
            if is_recent or "BUILDKIT_ENTRY" in os.environ:
                return state
        return {"build": self._build, "since": time.time()}

    def resume(self, remote: Remote) -> None:
        state = self._state()
        remote.transport.allowance = state.get("allowance", remote.transport.allowance)
        if state.get("lost"):
            remote.transport.lost = Unavailable("is still out of reach")

    def conclude(self, remote: Remote | None) -> bool:
        """Whether the warning is still to be given."""
        with locked(self._store, self._path):
            state = self._state()
            warned = state.get("warned", False)
            state["warned"] = warned or remote is None or bool(remote.warning)
            if remote:
                state["allowance"] = remote.transport.allowance
                state["lost"] = state.get("lost") or bool(remote.transport.lost)
            documents.write_cache(self._path, state)
        return not warned
