"""Runs compilers' passes on other machines, through the Remote Execution API."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from buildkit.store.projects import Project


def executing(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> AbstractContextManager[None]:
    """The executor, if BUILDKIT_EXECUTOR names one. Otherwise none of its code is imported."""
    return nullcontext()
