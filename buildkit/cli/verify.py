from __future__ import annotations

import dataclasses

import click

from buildkit.base.errors import printable
from buildkit.cli._common import build_options, current_project, echo_json, jobs_option, json_option
from buildkit.drivers.cmake.verify import verify
from buildkit.project.settings import Options


@click.command("verify")
@build_options
@jobs_option
@json_option
def command(options: Options, jobs: int | None, as_json: bool) -> int:
    """Rebuild from nothing, and compare the bytes.

    This finds what cannot be tracked, such as the clock and the network.

    \b
    Example:
      buildkit verify app
    """
    compared, differences = verify(current_project(), options, jobs)
    if as_json:
        listed = [dataclasses.asdict(each) for each in differences]
        echo_json({"identical": not differences, "compared": compared, "differences": listed})
    elif differences:
        for each in differences:
            where = f"in {', '.join(each.sections)}" if each.sections else f"({each.output})"
            click.echo(printable(f"{each.unit} differs {where}"))
        click.echo(
            f"{len(differences)} of {compared} outputs differ from a build from nothing; "
            "the first is the likely cause"
        )
    else:
        click.echo(f"all {compared} outputs are identical to a build from nothing")
    return int(bool(differences))
