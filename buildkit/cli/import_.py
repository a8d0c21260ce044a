from __future__ import annotations

import os

import click

from buildkit.base.errors import printable
from buildkit.cli._common import echo_json, json_option
from buildkit.store.store import Store
from buildkit.workflows import transfer


@click.command("import")
@click.argument("source", type=click.Path())
@json_option
def command(source: str, as_json: bool) -> None:
    """Add an exported artifact to the store; print its path.

    SOURCE is a file from `export`, or the fingerprint of an artifact in the shared cache.

    \b
    Example:
      "$(buildkit import app.buildkit)" --benchmark
    """
    artifact, signer = transfer.import_(Store(), source)
    target, path, fingerprint = artifact.target, os.fspath(artifact), artifact.fingerprint
    if as_json:
        document = {"target": target, "path": path, "fingerprint": fingerprint}
        echo_json({**document, "signer": signer or None})
    else:
        signed = f"signed by {signer[:16]}" if signer else "no signature checked"
        remark = f"imported {target} ({signed}); to load it, set BUILDKIT_PIN={fingerprint}"
        click.echo(printable(remark), err=True)
        click.echo(printable(path))
