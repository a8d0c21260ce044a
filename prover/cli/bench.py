import functools
import itertools
import re
from typing import Any

import click

from prover import _abi, _curves, _native, _output
from prover.cli import _bench_key, _bench_report, _common, _shapes

_SYNTHETIC_ONLY = ("sizes", "curves", "shape", "dense_share", "pageable", "packed", "scalars")
_BLOCKS = 18  # The challenges of a Filecoin partition.


def _sizes(text: str) -> list[int]:
    return [_shapes.log_size(each) for each in re.split(r"[,;\s]+", text.strip())]


@click.command("bench", short_help="Time proofs, MSM and NTT.")
@click.argument("work", nargs=-1, type=click.Choice(list(_abi.BENCH_WORK), case_sensitive=False))
@click.option(
    "--size",
    "sizes",
    type=_sizes,
    multiple=True,
    metavar="K,K",
    help="Sizes 2^K.  [default: 12,14 on the CPU, 16,20 on a GPU]",
)
@click.option(
    "--curve",
    "curves",
    type=_common.curve,
    multiple=True,
    help="bn254 or bls12-381.  [default: both, or the porep shape's]",
)
@click.option("--runs", type=click.IntRange(1, 10**6), default=5, show_default=True, metavar="N")
@_shapes.shape_option
@_shapes.dense_share_option
@click.option(
    "--batch",
    type=click.IntRange(1, 10**6),
    default=1,
    metavar="N",
    help="Also time N proofs, pipelined.",
)
@click.option("--pageable", is_flag=True, help="Also time proofs from ordinary host memory.")
@click.option(
    "--packed",
    is_flag=True,
    help="Prove from packed witnesses, with the circuit recorded on the device as 18 blocks.",
)
@click.option(
    "--scalars",
    type=click.Choice(list(_abi.BENCH_SCALARS)),
    default="uniform",
    show_default=True,
    help="Of an MSM.",
)
@click.option("--no-precompute", is_flag=True, help="Make no tables, as for a one-shot proof.")
@_common.backend_options
@_common.device_memory_option
@click.option("--key", metavar="FILE", help="Time proofs of --witness with this key instead.")
@click.option("--witness", metavar="FILE")
@click.option("--r1cs", metavar="FILE", help="For a bellman --key.")
@_common.server_options
@click.option("--plot", metavar="FILE", help="Draw size against time: .png, .svg or .pdf.")
@_common.json_option()
def command(
    key: str | None,
    witness: str | None,
    r1cs: str | None,
    server: str | None,
    server_ca: str | None,
    threads: int | None,
    no_precompute: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Time each kind of work, by default all. Every timed result is checked.

    \b
    Examples:
      prover bench proof --curve bn254 --size 20,22
      prover bench proof --shape porep --size 27 --batch 10 --packed
      prover bench msm ntt --size 16,20 --plot kernels.png
      prover bench --key k.zkey --witness w.wtns --batch 50 --server prover.sock
    """
    if plot:
        _bench_report.check_plot(plot)
    if server:
        local = ("backend", "device", "device_memory", "threads", "no_precompute")
        _common.refuse_beside("--server", *local)
    _common.cap_threads(threads)
    options["expected_proofs"] = 1 if no_precompute else None
    if key and witness:
        _common.refuse_beside("--key", *_SYNTHETIC_ONLY)
        own = {name: value for name, value in options.items() if name not in _SYNTHETIC_ONLY}
        del own["work"]
        if server:
            result = _bench_key.on_server(key, witness, r1cs, server, server_ca, **own)
        else:
            result = _common.interruptible(lambda: _bench_key.here(key, witness, r1cs, **own))
    elif key or witness or r1cs or server:
        raise click.UsageError("give both --key and --witness; `prover setup` makes test ones")
    else:
        result = _synthetic(**options)
    _common.report(result, *_bench_report.table(result))
    if plot:
        _output.write_files((plot, _bench_report.draw(result, plot)))


def _synthetic(
    work: tuple[str, ...],
    sizes: tuple[list[int], ...],
    curves: tuple[_curves.Curve, ...],
    runs: int,
    shape: str,
    dense_share: float | None,
    batch: int,
    pageable: bool,
    packed: bool,
    scalars: str,
    backend: str,
    device: int | None,
    device_memory: int | None,
    expected_proofs: int | None,
) -> dict[str, Any]:
    info = _native.info()
    on_gpu = (info["auto"]["backend"] if backend == "auto" else backend) == "cuda"
    log_sizes = [*itertools.chain(*sizes)] or ([16, 20] if on_gpu else [12, 14])
    family = _shapes.SHAPES[shape]

    rows = []
    for kind in work or _abi.BENCH_WORK:
        one_curve = kind == "proof" and family.format == "bellman"
        every_curve = [family.curve] if one_curve else _curves.BY_CODE.values()
        for curve, log_size in itertools.product(curves or every_curve, log_sizes):
            row: dict[str, Any] = {"work": kind, "curve": curve.name, "log_size": log_size}
            options = _native.options(backend, device or 0, device_memory, expected_proofs)
            request = _abi.BenchRequest(
                _abi.BENCH_WORK[kind], curve.code, log_size, _abi.BENCH_SCALARS[scalars], runs
            )
            if kind == "proof":
                request.format = _abi.FORMATS[family.format]
                constraints = family.constraints(log_size)
                if packed:
                    request.blocks = min(_BLOCKS, constraints)
                    constraints -= constraints % request.blocks
                request.synthetic = circuit = family.circuit(constraints, dense_share)
                request.batch, request.pageable = batch, pageable
                options.dense_share = circuit.dense_share
                row.update(shape=shape, batch=batch, constraints=circuit.constraints)
                row.update(dense_share=circuit.dense_share, packed=packed)
            elif kind != "ntt":
                row.update(scalars=scalars)
            title = f"{kind} on {curve.name} at 2^{log_size}"
            run = functools.partial(_native.call_for_json, "bench", request, options, subject=title)
            row.update(_common.interruptible(run))
            _common.say(f"{title}: {row['median_ms']:.3f} ms")
            rows.append(row)

    return _bench_report.local_result(rows, device, expected_proofs)
