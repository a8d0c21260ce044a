import functools
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from prover import _json_input, _native, _output
from prover._proof import Proof
from prover._proving_key import ProvingKey
from prover.cli import _common


@click.command("prove", short_help="Prove a witness, and verify the proof.")
@click.argument("key")
@click.argument("witness")
@click.argument("proof")
@click.argument("public")
@click.option("--r1cs", metavar="FILE", help="The constraints: needed with a bellman key.")
@click.option("--vk", metavar="FILE", help="A trusted verification key, which KEY must match.")
@click.option(
    "--generator",
    metavar="FILE",
    help="circom's wasm or native witness program. WITNESS is then its input.json.",
)
@click.option(
    "--also",
    multiple=True,
    metavar="WITNESS",
    help="A further witness; repeatable. PROOF and PUBLIC then hold one entry each, in order.",
)
@_common.backend_options
@_common.device_memory_option
@click.option("--timings", is_flag=True, help="Print each phase's milliseconds.")
@_common.json_option()
def command(
    key: str,
    witness: str,
    proof: str,
    public: str,
    generator: str | None,
    also: tuple[str, ...],
    threads: int | None,
    timings: bool,
    **options: Any,
) -> None:
    """Prove WITNESS (.wtns or JSON) with KEY (.zkey or .params).

    PROOF is snarkjs's JSON for a zkey, and 192 bytes for a bellman key. Nothing is written unless
    the proof verifies.

    \b
    Example:
      prover prove circuit.zkey witness.wtns proof.json public.json
    """
    witnesses: list[Any] = [witness, *also]
    _output.check_destinations(
        [proof, public], [key, *witnesses, generator, options["r1cs"], options["vk"]]
    )
    for path in witnesses:
        _json_input.peek(path)  # A mistyped name should not cost a key load.
    if generator:
        from prover._generator import generate

        witnesses = [functools.partial(generate, generator, each) for each in witnesses]
    _common.cap_threads(threads)
    started = time.perf_counter()
    keys = _common.interruptible(lambda: _load(key, len(witnesses), **options))
    info = keys[0].info()
    _common.announce(info)
    proofs = _common.interruptible(lambda: _prove(keys, witnesses))

    values = [[str(value) for value in each.public] for each in proofs]
    if info["format"] == "bellman":
        encoded = b"".join(each.to_bytes() for each in proofs)
    else:
        documents = [each.to_json() for each in proofs]
        encoded = _output.snarkjs_json(documents if also else documents[0])
    _output.write_files(
        {proof: encoded, public: _output.snarkjs_json(values if also else values[0])}
    )

    phases = {"load": info["load_ms"]}
    for each in proofs:
        for name, ms in each.timings.items():
            phases[name] = phases.get(name, 0) + ms
    _common.say(f"proved and verified in {time.perf_counter() - started:.2f} s: {proof}, {public}")
    _common.report(
        {
            "proof": proof,
            "public": public,
            "count": len(proofs),
            "fingerprint": _native.fingerprint(),
            **{name: info[name] for name in ("curve", "format", "backend", "reason", "warnings")},
            "timings": phases,
        },
        *(f"{name:<16}{ms:>12.2f} ms" for name, ms in phases.items() if timings),
    )


def _load(path: str, proofs: int, device: int | None, **options: Any) -> list[ProvingKey]:
    if proofs > 1 and device is None:
        return ProvingKey.load_all(path, expected_proofs=proofs, **options)
    return [ProvingKey.load(path, expected_proofs=proofs, device=device or 0, **options)]


def _prove(keys: Sequence[ProvingKey], witnesses: Sequence[Any]) -> list[Proof]:
    if len(witnesses) == 1:
        return [keys[0].prove(witnesses[0]() if callable(witnesses[0]) else witnesses[0])]
    from prover._pipeline import prove_many

    proofs = []
    with closing(prove_many(keys, witnesses)) as results:
        for result in results:
            if isinstance(result, Exception):
                raise result
            proofs.append(result)
    return proofs
