from __future__ import annotations

import os

import click

import buildkit

_FILES = {
    "cmake": "cmake/buildkit-config.cmake",
    "include": "include",
    "rust": "include/buildkit_fingerprint.rs",
}


@click.command("where")
@click.argument("what", type=click.Choice(list(_FILES)))
def command(what: str) -> None:
    """Print the path of a file that buildkit ships.

    `cmake` puts the launcher under a CMake project. `include` is the folder of the C header, and
    `rust` the Rust file, through which a program reports its own fingerprint.

    \b
    Example:
      cmake -B build -DCMAKE_PROJECT_INCLUDE="$(buildkit where cmake)"
    """
    click.echo(os.path.join(os.path.dirname(os.path.abspath(buildkit.__file__)), _FILES[what]))
