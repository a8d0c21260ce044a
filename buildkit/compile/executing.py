"""Whether a build has anything to do with remote execution. On the start-up path."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from buildkit.store.projects import Project

if TYPE_CHECKING:
    from buildkit.compile.context import Executor


def executing(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> AbstractContextManager[Executor | None]:
    """The executor, if BUILDKIT_EXECUTOR names one. Otherwise none of its code is imported."""
    if not os.environ.get("BUILDKIT_EXECUTOR", "").strip():
        return nullcontext()
    from buildkit.compile.remote.session import connected

    return connected(project, warn, launcher)
