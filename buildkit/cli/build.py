from __future__ import annotations

import click

from buildkit import documents
from buildkit.cli._common import build_options, current_project, jobs_option, json_option
from buildkit.cli._reporting import failure_as_json
from buildkit.drivers.cmake import driver
from buildkit.drivers.reporter import Progress
from buildkit.freshness import names
from buildkit.inputs.settings import Options
from buildkit.workflows import trace


@click.command("build")
@build_options
@jobs_option
@click.option("--tree", is_flag=True, help="Also update .buildkit/PROFILE, for ctest.")
@click.option("--label", metavar="NAME", help="A name for this build, for diff and compare.")
@click.option(
    "--trace", "timeline", type=click.Path(), help="Write a timeline that Perfetto opens."
)
@json_option
def command(
    options: Options,
    jobs: int | None,
    tree: bool,
    label: str | None,
    timeline: str | None,
    as_json: bool,
) -> None:
    """Build TARGETS, or all of them, as a build from nothing would.

    \b
    Example:
      buildkit build app --arch 80,90 -D FAST_MATH=ON
    """
    project, progress = current_project(), Progress()
    if label is not None:
        names.vet_label(label)
    if timeline is not None:
        trace.write(timeline, [])  # A bad path is better refused now than after the build.
    try:
        with failure_as_json(as_json, progress, {"artifacts": [], "compiled": []}):
            outcome = driver.build(project, options, jobs, tree, progress)
    finally:
        if timeline is not None:
            trace.write(timeline, progress.events)
    if label is not None:
        names.set_label(project, label, outcome.record.id)
    if as_json:
        click.echo(outcome.summary(), err=True)
        click.echo(documents.encode({**outcome.document(), "diagnostics": progress.diagnostics()}))
    else:
        click.echo(outcome.text())
