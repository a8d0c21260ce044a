import json

import click

from prover.cli import _batch, _common


@click.command("calldata", short_help="Print a Solidity verifier's arguments.")
@click.argument("public")
@click.argument("proof")
@_common.json_option()
def command(public: str, proof: str) -> None:
    """Print the arguments of `verifyProof` in a verifier contract from snarkjs.

    The files or folders of a batch give one line for each proof.

    \b
    Example:
      prover calldata public.json proof.json
    """
    lines = [each.calldata() for _, each in _batch.read(proof, public)]
    calls = [
        dict(zip(("a", "b", "c", "public"), json.loads(f"[{line}]"), strict=True)) for line in lines
    ]
    _common.report(calls[0] if len(calls) == 1 else {"proofs": calls}, *lines)
