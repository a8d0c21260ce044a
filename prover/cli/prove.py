import functools
import time
from typing import Any

import click

from prover import _input_files, _output
from prover.cli import _common, _routes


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
@_common.server_options
@click.option(
    "--ray", metavar="ADDRESS", help="Spread the witnesses over a Ray cluster, or `auto`."
)
@click.option("--workers", type=click.IntRange(1), metavar="N", help="On Ray.  [default: each GPU]")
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
    server: str | None,
    server_ca: str | None,
    ray: str | None,
    workers: int | None,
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
    for path in witnesses:  # The wrong file should not cost a key's load.
        _input_files.check(path, "a circuit's inputs" if generator else "a witness")
    if generator:
        from prover._generator import generate

        witnesses = [functools.partial(generate, generator, each) for each in witnesses]
    started = time.perf_counter()
    if server:
        _common.refuse_beside("--server", "backend", "device", "device_memory", "threads", "ray")
        proved = _routes.on_server(
            key, witnesses, server, server_ca, options["r1cs"], options["vk"]
        )
    elif ray:
        _common.refuse_beside("--ray", "device", "threads")
        del options["device"]
        proved = _routes.on_ray(key, witnesses, address=ray, workers=workers, **options)
    else:
        _common.refuse_beside("proving in this process", "workers", "server_ca")
        _common.cap_threads(threads)
        proved = _routes.here(key, witnesses, **options)
    proofs, info = proved.proofs, proved.key_info

    def document(entries: list[Any]) -> bytes:
        return _output.snarkjs_json(entries if also else entries[0])

    _output.write_files(
        (proof, proved.compressed or document([each.to_json() for each in proofs])),
        (public, document([[str(value) for value in each.public] for each in proofs])),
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
            "fingerprint": proved.fingerprint,
            **{name: info[name] for name in ("curve", "format", "backend", "reason", "warnings")},
            "timings": phases,
        },
        *(f"{name:<16}{ms:>12.2f} ms" for name, ms in phases.items() if timings),
    )
