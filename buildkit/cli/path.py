from __future__ import annotations

import os

import click

from buildkit.cli import _completion
from buildkit.cli._common import echo_json, json_option, project_with_history
from buildkit.freshness.pins import current_artifact


@click.command("path")
@click.argument("target", shell_complete=_completion.targets)
@json_option
def command(target: str, as_json: bool) -> None:
    """Print TARGET's stored file, if it matches the sources.

    \b
    Example:
      "$(buildkit path app)" --benchmark
    """
    artifact = current_artifact(project_with_history(), target)
    path = os.fspath(artifact)
    if as_json:
        echo_json({"target": target, "path": path, "fingerprint": artifact.fingerprint})
    else:
        click.echo(os.fsencode(path))
