import click

from prover._errors import ProverError
from prover._verifying_key import VerifyingKey
from prover.cli import _batch, _common


@click.command("verify", short_help="Check a proof against its public values.")
@click.argument("key")
@click.argument("public")
@click.argument("proof")
@_common.json_option(valid=False)
def command(key: str, public: str, proof: str) -> None:
    """Check PROOF against the values in PUBLIC. Exit 0 only if it is valid.

    KEY is a verification key or a proving key, of snarkjs or bellman. If PROOF holds several
    proofs, PUBLIC holds a list for each, and all must be valid. The two may be a batch's folders.

    \b
    Example:
      prover verify verification_key.json public.json proof.json
    """
    verifier = VerifyingKey.load(key)
    if verifier._is_forgeable():
        _common.say("warning: the key's delta equals its gamma, so anyone can forge its proofs")
    proofs = _batch.read(proof, public)
    for name, each in proofs:
        try:
            verifier.check(each)
        except ProverError as error:
            raise type(error)(name, error.cause, error.fix) from None
    _common.report(
        {"valid": True, "count": len(proofs), "curve": verifier.curve},
        "valid" if len(proofs) == 1 else f"valid: all {len(proofs)} proofs",
    )
