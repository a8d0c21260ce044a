from __future__ import annotations

import click

from buildkit.cli._common import build_options, current_project, echo_json, jobs_option, json_option
from buildkit.cli._reporting import failure_as_json
from buildkit.cli._trailing import WithTrailingCommand
from buildkit.drivers.reporter import Progress
from buildkit.project.settings import Options
from buildkit.workflows import work_tree


class _WithArguments(WithTrailingCommand):
    usage = "[-- CMAKE INSTALL ARGUMENTS]"


@click.command("install", cls=_WithArguments)
@build_options
@click.option("--prefix", metavar="DIR", help="Where to. [default: CMAKE_INSTALL_PREFIX]")
@jobs_option
@json_option
def command(
    options: Options, prefix: str | None, jobs: int | None, as_json: bool, argv: list[str]
) -> None:
    """Build, then run the project's install rules.

    \b
    Example:
      buildkit install --prefix ~/.local -- --component runtime --strip
    """
    project, progress = current_project(), Progress()
    with failure_as_json(as_json, progress, {"artifacts": [], "compiled": [], "installed": []}):
        outcome, paths = work_tree.install(project, options, jobs, progress, prefix, argv, as_json)
    if as_json:
        echo_json({**outcome.document(), "diagnostics": progress.diagnostics(), "installed": paths})
    elif not paths:
        click.echo("warning: the install rules named no file", err=True)
