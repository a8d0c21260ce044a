"""Tells cheaply whether a build uses remote execution, and connects it only if so."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from buildkit.compile.series import find_installed_packages
from buildkit.store.projects import Project

if TYPE_CHECKING:
    from buildkit.compile.context import Executor


def _is_wanted() -> bool:
    return bool(os.environ.get("BUILDKIT_EXECUTOR", "").strip())


def load_ahead() -> None:
    """For a process that forks launchers. gRPC starts no thread until it has a channel."""
    if _is_wanted():
        find_installed_packages()
        importlib.import_module("buildkit.compile.remote.session")
        with suppress(ImportError):  # The launchers will say that the extra is missing.
            importlib.import_module("buildkit.compile.remote.cluster")


def executing(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> AbstractContextManager[Executor | None]:
    """The executor, if BUILDKIT_EXECUTOR names one. Otherwise none of its code is imported."""
    if not _is_wanted():
        return nullcontext()
    from buildkit.compile.remote.session import connected

    return connected(project, warn, launcher)
