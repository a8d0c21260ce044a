import click

from prover import _output
from prover._verifying_key import VerifyingKey
from prover.cli import _common


@click.command("export-vk", short_help="Write a key's verification_key.json.")
@click.argument("key")
@click.argument("output", required=False)
@_common.json_option()
def command(key: str, output: str | None) -> None:
    """Write KEY's verification key as snarkjs does, to OUTPUT or else standard output.

    \b
    Example:
      prover export-vk circuit.zkey verification_key.json
    """
    _output.check_destinations([output] if output else [], [key])
    encoded = _output.snarkjs_json(VerifyingKey.load(key).to_json())
    if output:
        _output.write_files((output, encoded))
        _common.report({"output": output})
    else:
        click.echo(encoded.decode())
