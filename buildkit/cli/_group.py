"""Finds the commands by listing this package, and imports only the one that is asked for."""

from __future__ import annotations

import importlib
import os

import click

from buildkit import __version__
from buildkit.base.errors import UsageError, suggestion


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(os.path.dirname(__file__))
        stems = [name[:-3] for name in files if name.endswith(".py") and name[0] != "_"]
        return sorted(stem.rstrip("_") for stem in stems)  # import_.py is the command `import`.

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            fix = suggestion(cmd_name, self.list_commands(ctx))
            raise UsageError(f"there is no command {cmd_name}", "buildkit does not have it", fix)
        plain = os.path.exists(f"{os.path.dirname(__file__)}/{cmd_name}.py")
        module = importlib.import_module(f"buildkit.cli.{cmd_name}{'' if plain else '_'}")
        command: click.Command = module.command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="buildkit")
def group() -> None:
    """The code that runs is the code in your tree, and you can prove it."""


def run(arguments: list[str]) -> int:
    """A command gives its exit status by returning it or by raising BuildkitError."""
    try:
        status = group.main(arguments, prog_name="buildkit", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    return status if isinstance(status, int) else 0
