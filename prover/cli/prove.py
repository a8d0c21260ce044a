import os
import time
from typing import Any

import click

from prover import _core_dumps, _input_files
from prover._errors import BadInputError, ProverError
from prover.cli import _batch, _common, _routes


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
    "--sym", metavar="FILE", help="Names signals in errors.  [default: where circom put it]"
)
@click.option(
    "--producers",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Witnesses to make at once.  [default: one on each core]",
)
@click.option(
    "--also",
    multiple=True,
    metavar="WITNESS",
    help="A further witness; repeatable. PROOF and PUBLIC then hold one entry each, in order.",
)
@click.option(
    "--keep-going", is_flag=True, help="Name each witness that fails, and keep the other proofs."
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
    sym: str | None,
    producers: int | None,
    also: tuple[str, ...],
    keep_going: bool,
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

    WITNESS may be a folder of them. PROOF and PUBLIC may be folders too, and get NAME.proof.json
    and NAME.public.json for each witness.

    \b
    Examples:
      prover prove circuit.zkey witness.wtns proof.json public.json
      prover prove circuit.zkey inputs/ proofs/ proofs/ --generator circuit.wasm
    """
    _core_dumps.forbid()
    given = [witness, *also]
    files = [
        file for each in given for file in _batch.witnesses_in(each, named_inputs=bool(generator))
    ]
    several = bool(also) or os.path.isdir(witness)
    others = key, generator, sym, options["r1cs"], options["vk"]
    destination = _batch.Destination(proof, public, files, several, *others)
    work = _routes.Work(files, destination.add, generator, producers, keep_going and several)
    for path in given:  # The wrong file should not cost a key's load.
        if not work.keep_going and not os.path.isdir(path):
            _input_files.check(path, "a circuit's inputs" if generator else "a witness")
    if sym:
        from prover._circom import symbols

        symbols.use(sym)
    started = time.perf_counter()
    if server:
        _common.refuse_beside("--server", "backend", "device", "device_memory", "threads", "ray")
        proved = _routes.on_server(key, work, server, server_ca, options["r1cs"], options["vk"])
    elif ray:
        _common.refuse_beside("--ray", "device", "threads")
        del options["device"]
        proved = _routes.on_ray(key, work, address=ray, workers=workers, **options)
    else:
        _common.refuse_beside("proving in this process", "workers", "server_ca")
        _common.cap_threads(threads)
        proved = _routes.here(key, work, **options)
    destination.finish()

    seconds, count, info = time.perf_counter() - started, proved.count, proved.key_info
    phases = {"load": info["load_ms"], **proved.timings}
    result = {
        "proof": proof,
        "public": public,
        "count": count,
        "fingerprint": proved.fingerprint,
        **{name: info[name] for name in ("curve", "format", "backend", "reason", "warnings")},
        "timings": phases,
    }
    lines = [f"{name:<16}{ms:>12.2f} ms" for name, ms in phases.items() if timings]
    if proved.failures:
        result["failures"] = [
            {"index": index, **_common.say_error(error)} for index, error in proved.failures.items()
        ]
        _common.report_with_error(result, *lines)
        kept = (
            f"the other {count} proofs are in {proof} and {public}"
            if count
            else "nothing was written"
        )
        unreadable = all(isinstance(each, BadInputError) for each in proved.failures.values())
        raise (BadInputError if unreadable else ProverError)(
            f"{len(proved.failures)} of {len(files)} witnesses",
            f"they failed, and {kept}",
            "mend those named above, and prove them again",
        )
    _common.say(f"proved and verified in {seconds:.2f} s: {proof}, {public}")
    _common.report(result, *lines)
