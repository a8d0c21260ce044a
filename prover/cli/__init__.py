"""The command group. It alone turns exceptions into messages and exit codes."""

import importlib
import json
import os
import sys
import warnings
from typing import Any, NoReturn

import click

import buildkit
from prover._errors import BadInputError, ProverError
from prover.cli._common import say, say_error

_COMMANDS = (
    "prove",
    "verify",
    "info",
    "setup",
    "bench",
    "serve",
    "filecoin",
    "check-key",
    "export-vk",
    "calldata",
)


class _Commands(click.Group):
    """Imports only the command that runs: a one-shot proof pays for every import."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"prover.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """rapidsnark's program has our name, and takes the arguments of our `prove`."""
        first = args[0]
        if first not in _COMMANDS and (os.path.isfile(first) or "." in first or os.sep in first):
            args = ["prove", *args]
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ProverError, buildkit.BuildkitError) as error:
            _fail(ctx, error)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            subject, cause = error.filename or "input or output", error.strerror or str(error)
            _fail(ctx, ProverError(subject, cause, "check permissions, limits and free space"))
        except MemoryError:
            _fail(ctx, ProverError("this machine", "it ran out of memory", "free some"))
        except RuntimeError as error:
            if "start new thread" not in str(error):
                raise
            fix = "raise the limits on memory and processes (ulimit -v, -u), or lower --threads"
            _fail(ctx, ProverError("this process", "it cannot start a thread", fix))
        except KeyboardInterrupt:
            say("interrupted")
            os._exit(130)  # A native call may still be running on its own thread.


def _fail(ctx: click.Context, error: ProverError | buildkit.BuildkitError) -> NoReturn:
    parts = say_error(error)
    if "json" in ctx.meta:
        click.echo(json.dumps({**ctx.meta["json"], "error": parts}, indent=2))
    sys.exit(2 if isinstance(error, BadInputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="buildkit-cuda")
def _group() -> None:
    """Groth16 proofs on BN254 and BLS12-381, on CUDA or the CPU.

    `prover KEY WITNESS PROOF PUBLIC`, rapidsnark's form, is `prover prove`.

    Exit status: 0 good, 1 the answer is no, 2 bad usage or unreadable input.
    """


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    _group(prog_name="prover")
