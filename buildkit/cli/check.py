from __future__ import annotations

import dataclasses

import click

from buildkit.cli._common import build_options, current_project, echo_json, jobs_option, json_option
from buildkit.cli._reporting import failure_as_json
from buildkit.drivers.reporter import Progress
from buildkit.project.settings import Options
from buildkit.workflows.check import check
from buildkit.workflows.why import or_last


@click.command("check")
@build_options
@jobs_option
@json_option
def command(options: Options, jobs: int | None, as_json: bool) -> None:
    """Find errors in the changed units, generating no code.

    CUDA units go through nvcc's host and device front ends. With no options, those of the last
    build apply.

    \b
    Example:
      buildkit check
    """
    project, progress = current_project(), Progress()
    with failure_as_json(as_json, progress, {}):
        result = check(project, or_last(project, options), jobs, progress)
    click.echo(result.summary(), err=as_json)
    if as_json:
        echo_json({**dataclasses.asdict(result), "diagnostics": progress.diagnostics()})
