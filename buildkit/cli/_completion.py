"""What the shell offers after a Tab. Nothing here builds, and any trouble means no offers."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import click

from buildkit.base.errors import BuildkitError
from buildkit.freshness import names
from buildkit.project import settings
from buildkit.project.root import find_root
from buildkit.store.projects import Project

_Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(choices: Callable[[Project], Iterable[str]]) -> _Completer:
    def complete(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        try:
            offered = set(choices(Project(find_root(of_cmake=True))))
        except (BuildkitError, OSError):
            return []
        return sorted(word for word in offered if word.startswith(typed) and word.isprintable())

    return complete


@_completer
def targets(project: Project) -> Iterable[str]:
    return (manifest["target"] for record in project.records() for manifest in record.manifests)


@_completer
def profiles(project: Project) -> Iterable[str]:
    return [*settings.BUILD_TYPES, *settings.load_settings(project.root).get("profiles", {})]


@_completer
def builds(project: Project) -> Iterable[str]:
    return [names.LAST, *names.labels(project), *(record.id[:8] for record in project.records())]
