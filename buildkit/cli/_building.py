"""The body of `buildkit build`, which is also reached without click."""

from __future__ import annotations

from buildkit.base.errors import BuildFailed
from buildkit.drivers.cmake import driver
from buildkit.drivers.reporter import Progress
from buildkit.freshness import names
from buildkit.project.settings import Options
from buildkit.store.projects import Project
from buildkit.workflows import trace


def build(
    project: Project,
    options: Options,
    jobs: int | None,
    as_json: bool,
    tree: bool = False,
    label: str | None = None,
    timeline: str | None = None,
) -> None:
    progress = Progress()
    if label is not None:
        names.vet_label(label)
    if timeline is not None:
        trace.write(timeline, [])  # A bad path is better refused now than after the build.
    try:
        outcome = driver.build(project, options, jobs, tree, progress)
    except BuildFailed:
        from buildkit.cli._reporting import failure_as_json  # It imports click.

        with failure_as_json(as_json, progress, {"artifacts": [], "compiled": []}):
            raise
    finally:
        if timeline is not None:
            trace.write(timeline, progress.events)
    if label is not None:
        names.set_label(project, label, outcome.record.id)
    outcome.show(as_json, progress.diagnostics())
