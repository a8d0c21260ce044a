import click

from prover._proving_key import check_key
from prover.cli import _common


@click.command("check-key", short_help="Check every point of a proving key.")
@click.argument("key")
@_common.backend_options
@_common.json_option(valid=False)
def command(key: str, backend: str, device: int | None, threads: int | None) -> None:
    """Check the range, curve and subgroup of every point in KEY (.zkey or .params).

    This does not show that the key belongs to a circuit or a ceremony.

    \b
    Example:
      prover check-key circuit.zkey
    """
    _common.cap_threads(threads)
    result = _common.interruptible(lambda: check_key(key, backend=backend, device=device or 0))
    _common.announce(result)
    _common.report(
        {"valid": True, **result},
        f"{key}: all {result['points']} points are in their groups on {result['curve']}",
    )
