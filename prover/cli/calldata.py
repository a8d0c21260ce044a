import json

import click

from prover._proof import Proof
from prover.cli import _common


@click.command("calldata", short_help="Print a Solidity verifier's arguments.")
@click.argument("public")
@click.argument("proof")
@_common.json_option()
def command(public: str, proof: str) -> None:
    """Print the arguments of `verifyProof` in a verifier contract from snarkjs.

    \b
    Example:
      prover calldata public.json proof.json
    """
    calldata = Proof.load(proof, public).calldata()
    arguments = zip(("a", "b", "c", "public"), json.loads(f"[{calldata}]"), strict=True)
    _common.report(dict(arguments), calldata)
