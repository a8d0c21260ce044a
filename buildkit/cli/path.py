from __future__ import annotations

import os

import click

from buildkit.cli import _completion
from buildkit.cli._common import current_project, echo_json, json_option
from buildkit.errors import BuildkitError, StaleBuildError
from buildkit.freshness.pins import pinned
from buildkit.freshness.records import judge_target
from buildkit.inputs.facts import describe
from buildkit.inputs.settings import Options


@click.command("path")
@click.argument("target", shell_complete=_completion.targets)
@json_option
def command(target: str, as_json: bool) -> None:
    """Print TARGET's stored file, if it matches the sources.

    \b
    Example:
      "$(buildkit path app)" --benchmark
    """
    project = current_project()
    if pin := os.environ.get("BUILDKIT_PIN"):
        artifact = pinned(project, pin, target)
    elif verdict := judge_target(project, target):
        project.digests.save()
        artifact = verdict.artifact
        if verdict.reasons:
            raise StaleBuildError(
                f"the build of {target} does not match the sources",
                describe(verdict.reasons),
                f"run `{verdict.options.command()}`",
            )
    else:
        raise BuildkitError(
            f"there is no build of {target}",
            "the profile last built here, if any, has no such artifact",
            f"run `{Options([target]).command()}`",
        )
    path = os.fspath(artifact)
    if as_json:
        echo_json({"target": target, "path": path, "fingerprint": artifact.fingerprint})
    else:
        click.echo(os.fsencode(path))
