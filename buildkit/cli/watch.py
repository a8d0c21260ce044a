from __future__ import annotations

import signal
import sys

import click

from buildkit.base.errors import printable
from buildkit.cli._common import build_options, current_project, jobs_option
from buildkit.cli._trailing import WithOptionalTrailingCommand
from buildkit.drivers.cmake.configure import source_folder
from buildkit.project.settings import Options


@click.command("watch", cls=WithOptionalTrailingCommand)
@build_options
@jobs_option
def command(options: Options, jobs: int | None, argv: list[str]) -> None:
    """Rebuild on every save, then run or restart a command.

    In COMMAND, a target's name as the first word, or {TARGET} anywhere, is the
    file just built.

    \b
    Example:
      buildkit watch --profile debug -- app --port 8000
    """
    from buildkit.workflows.watch.loop import Watch  # `buildkit --help` needs no watchdog.

    project = current_project()
    source_folder(project.root, project.request(options))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    Watch(
        project, options, jobs, argv, lambda text: click.echo(printable(f"watch: {text}"), err=True)
    ).run()
