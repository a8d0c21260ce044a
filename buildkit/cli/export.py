from __future__ import annotations

import click

from buildkit.base.errors import printable
from buildkit.cli import _completion
from buildkit.cli._common import current_project, echo_json, json_option
from buildkit.workflows import transfer


@click.command("export")
@click.argument("target", shell_complete=_completion.targets)
@click.option("-o", "--output", metavar="FILE", help="The file. [default: TARGET.buildkit]")
@json_option
def command(target: str, output: str | None, as_json: bool) -> None:
    """Write TARGET's artifact as one file, for `import`.

    The build must match the sources. A whole fingerprint exports any stored artifact.

    \b
    Example:
      buildkit export app -o app.buildkit
    """
    project = current_project()
    parcel = transfer.parcel_named(project, target)
    output = output or parcel.target.replace("/", "_") + ".buildkit"
    transfer.export(project.store, parcel, output)
    if as_json:
        echo_json({"target": parcel.target, "path": output, "fingerprint": parcel.fingerprint})
    else:
        click.echo(printable(f"{output}  {parcel.fingerprint}"))
