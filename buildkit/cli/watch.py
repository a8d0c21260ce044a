from __future__ import annotations

import shlex
import signal
import sys

import click

from buildkit.base.errors import printable
from buildkit.cli._common import build_options, jobs_option, project_with_history
from buildkit.cli._trailing import WithOptionalTrailingCommand
from buildkit.drivers.cmake.configure import source_folder
from buildkit.project.settings import Options
from buildkit.store.projects import Project
from buildkit.workflows.foreign_units import last_run


def _say(text: str) -> None:
    click.echo(printable(f"watch: {text}"), err=True)


def _way_to_build(project: Project, options: Options, jobs: int | None) -> tuple[list[str], str]:
    if run := last_run(project, options):
        return ["run", "--", *run.command["words"]], run.command["cwd"]
    source_folder(project.root, project.request(options))
    return shlex.split(options.command())[1:] + (["-j", str(jobs)] if jobs else []), project.root


@click.command("watch", cls=WithOptionalTrailingCommand)
@build_options
@jobs_option
def command(options: Options, jobs: int | None, argv: list[str]) -> None:
    """Rebuild on every save, then run or restart a command.

    Where the last build was under `buildkit run`, that command is repeated.
    In COMMAND, a target's name as the first word, or {TARGET} anywhere, is the
    file just built.

    \b
    Example:
      buildkit watch --profile debug -- app --port 8000
    """
    from buildkit.workflows.watch.loop import Watch  # `buildkit --help` needs no watchdog.

    project = project_with_history()
    arguments, folder = _way_to_build(project, options, jobs)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    Watch(project, arguments, folder, argv, _say).run()
