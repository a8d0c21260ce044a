from __future__ import annotations

import click

from buildkit.base.errors import printable
from buildkit.cli._common import echo_json, json_option
from buildkit.compile.diagnostics.model import short_path
from buildkit.workflows.hook import install as installing
from buildkit.workflows.hook import verdict


@click.group("hook")
def command() -> None:
    """Stop commits of code that was never built.

    \b
    Example:
      buildkit hook install
    """


@command.command()
def install() -> None:
    """Add the pre-commit hook, keeping any that is there.

    \b
    Example:
      buildkit hook install
    """
    path = installing.hook_path()
    kept = installing.install(path)
    click.echo(printable(f"installed {short_path(path)}"))
    if kept:
        click.echo(printable(f"the earlier hook runs first, as {short_path(kept)}"))


@command.command()
def uninstall() -> None:
    """Remove the hook, and put the earlier one back.

    \b
    Example:
      buildkit hook uninstall
    """
    path = installing.hook_path()
    done = "removed buildkit's hook from" if installing.uninstall(path) else "no hook of ours is in"
    click.echo(printable(f"{done} {short_path(path)}"))


@command.command()
@json_option
def run(as_json: bool) -> int:
    """Say whether what is staged could be committed.

    \b
    Example:
      buildkit hook run
    """
    found = verdict.objections()
    if as_json:
        echo_json({"objections": [vars(each) for each in found]})
    elif found:
        click.echo(verdict.describe(found), err=True)
    return int(bool(found))
