"""Connects a build to the shared cache, and gives its one warning at the end."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from buildkit.base.errors import BuildkitError
from buildkit.compile.series import Series, find_installed_packages
from buildkit.compile.shared import SharedSteps
from buildkit.store.projects import Project
from buildkit.store.remote.errors import Unavailable
from buildkit.store.remote.remote import Remote


@contextmanager
def connected(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> Iterator[SharedSteps | None]:
    """Yields None if the extra is missing. Even a failed build waits for its uploads."""
    find_installed_packages()
    series = Series(project, "remote", "BUILDKIT_REMOTE") if launcher else None
    try:
        remote = Remote(project.store, os.environ)
    except Unavailable as error:
        if series is None or _conclude(series, None):
            warn(f"warning: the shared cache {error}; building without it")
        remote = None
    if remote is None:
        yield None
        return
    if series:
        _resume(series, remote)
    try:
        yield SharedSteps(project, remote)
        remote.flush()
    except BuildkitError:
        remote.flush()
        raise
    finally:
        remote.close()
        if (series is None or _conclude(series, remote)) and remote.warning:
            warn(remote.warning)


def _resume(series: Series, remote: Remote) -> None:
    state = series.state()
    remote.transport.allowance = state.get("allowance", remote.transport.allowance)
    if state.get("lost"):
        remote.transport.lost = Unavailable("is still out of reach")


def _conclude(series: Series, remote: Remote | None) -> bool:
    """Whether the warning is still to be given."""
    with series.updating() as state:
        warned = state.get("warned", False)
        state["warned"] = warned or remote is None or bool(remote.warning)
        if remote:
            state["allowance"] = remote.transport.allowance
            state["lost"] = state.get("lost") or bool(remote.transport.lost)
    return not warned
