from __future__ import annotations

import click

from buildkit.cli import _running
from buildkit.cli._common import json_option


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--require-cuda", is_flag=True, help="Fail if the result holds no CUDA code.")
@json_option
def command(words: tuple[str, ...], require_cuda: bool, as_json: bool) -> int:
    """Run cargo, make, CMake or pip: fresh, cached and stamped.

    Whatever is stale by content is rebuilt and relinked, and the programs are then checked against
    the sources. The exit status is the command's, or 1 if it succeeded and left a stale program.

    \b
    Example:
      buildkit run -- cargo build --release
    """
    return _running.run(list(words), require_cuda, as_json)
