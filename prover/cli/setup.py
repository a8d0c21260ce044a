from dataclasses import replace

import click

from prover import _abi, _curves, _native, _output
from prover.cli import _common, _shapes

_WARNING = "one party made this key and could forge proofs with it: use it for testing only"


@click.command("setup", short_help="Make a proving key for tests.")
@click.argument("key")
@click.option("--r1cs", metavar="FILE", help="The circuit to make a key for.")
@click.option(
    "--size", type=_shapes.log_size, metavar="K", help="Or a synthetic circuit of 2^K rows."
)
@click.option(
    "--constraints",
    type=click.IntRange(1, 2**32),
    metavar="N",
    help="Or a synthetic circuit of exactly N constraints.",
)
@_shapes.shape_option
@_shapes.dense_share_option
@click.option("--public-values", type=click.IntRange(1, 2**31), metavar="N")
@click.option("--curve", type=_common.curve, help="bn254 or bls12-381.")
@click.option(
    "--format",
    "key_format",
    type=click.Choice(list(_abi.FORMATS)),
    help="By default, as KEY's name ends: .zkey or .params.",
)
@click.option("--witness-out", metavar="FILE", help="Write the synthetic circuit's witness.")
@click.option("--r1cs-out", metavar="FILE", help="Write its constraints.")
@click.option("--seed", type=click.IntRange(1, 2**64 - 1), metavar="N", help="Make it repeatable.")
@click.option("--force", is_flag=True, help="Overwrite keys, witnesses and constraints.")
@_common.backend_options
@_common.json_option()
def command(
    key: str,
    r1cs: str | None,
    size: int | None,
    constraints: int | None,
    shape: str,
    dense_share: float | None,
    public_values: int | None,
    curve: _curves.Curve | None,
    key_format: str | None,
    witness_out: str | None,
    r1cs_out: str | None,
    seed: int | None,
    force: bool,
    backend: str,
    device: int | None,
    threads: int | None,
) -> None:
    """Write KEY, a one-party proving key. It is for testing only.

    \b
    Examples:
      prover setup test.zkey --r1cs circuit.r1cs
      prover setup big.zkey --size 20 --witness-out big.wtns
    """
    if [r1cs, size, constraints].count(None) != 2:
        raise click.UsageError("give exactly one of --r1cs, --size and --constraints")
    if r1cs and {dense_share, public_values, witness_out, r1cs_out} != {None}:
        raise click.UsageError(
            "--dense-share, --public-values, --witness-out and --r1cs-out are for synthetic "
            "circuits, not --r1cs"
        )
    family = _shapes.SHAPES[shape]
    family = replace(family, public_values=public_values or family.public_values)
    by_name = {"zkey": "zkey", "params": "bellman"}.get(key.rpartition(".")[2].lower())
    key_format = key_format or by_name or family.format
    request = _abi.SetupRequest(_abi.FORMATS[key_format], seed=seed or 0)
    if r1cs:
        request.r1cs = _native.c_path(r1cs)
    else:
        request.synthetic = family.circuit(
            constraints or family.constraints(size or 0), dense_share
        )
        curve = curve or (_curves.BLS12_381 if key_format == "bellman" else family.curve)
    request.curve = curve.code if curve else 0

    named = {"key_out": key, "witness_out": witness_out, "r1cs_out": r1cs_out}
    outputs = {field: path for field, path in named.items() if path}
    _output.check_destinations(outputs.values(), [r1cs], force=force)
    _common.cap_threads(threads)
    options = _native.options(backend, device or 0)
    with _output.staged(list(outputs.values())) as names:
        for field, name in zip(outputs, names, strict=True):
            setattr(request, field, _native.c_path(name))
        result = _common.interruptible(
            lambda: _native.call_for_json("setup", request, options, subject=key)
        )
    result.update(key=key, warnings=[_WARNING])
    _common.announce(result)
    _common.report(
        result,
        f"{key}: {result['format']} on {result['curve']}, {result['constraints']} constraints, "
        f"{result['wires']} wires, {result['ms'] / 1000:.2f} s",
    )
