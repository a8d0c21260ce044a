from __future__ import annotations

import click

from buildkit import documents
from buildkit.cli._common import build_options, current_project, jobs_option, json_option
from buildkit.drivers.cmake import driver
from buildkit.inputs.settings import Options


@click.command("build")
@build_options
@jobs_option
@click.option("--tree", is_flag=True, help="Also bring .buildkit/PROFILE up to date, for ctest.")
@json_option
def command(options: Options, jobs: int | None, tree: bool, as_json: bool) -> None:
    """Build TARGETS, or all of them, as a build from nothing would.

    \b
    Example:
      buildkit build app --arch 80,90 -D FAST_MATH=ON
    """
    outcome = driver.build(current_project(), options, jobs, tree)
    if as_json:
        click.echo(outcome.summary(), err=True)
        click.echo(documents.encode(outcome.document()))
    else:
        click.echo(outcome.text())
