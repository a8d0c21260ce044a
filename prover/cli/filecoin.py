"""`prover filecoin`: builds the synthesis library, proves a C1 file, and measures whole proofs."""

import codecs
import time
from collections.abc import Iterator
from typing import Any

import click

from prover import _input_files, _native, _output
from prover._errors import BadInputError
from prover._filecoin import library, partitions
from prover._filecoin.jobs import Job, Kind, Request
from prover._filecoin.keys import Keys
from prover.cli import _common

_SECTOR_SIZES = {"2K": 2 << 10, "8M": 8 << 20, "512M": 512 << 20, "32G": 32 << 30, "64G": 64 << 30}
_KINDS = [kind.name.lower().replace("_", "-") for kind in Kind]


@click.group("filecoin", short_help="Prove Filecoin's sectors.")
def command() -> None:
    """Filecoin's proofs, from vanilla proofs. `prover serve --filecoin` answers Curio.

    \b
    Example:
      prover filecoin bench --kind window-post --sector-size 2K
    """


@command.command(short_help="Build the synthesis library, with cargo.")
@_common.json_option()
def build() -> None:
    """Build the library that Filecoin's proofs need, through `buildkit run`.

    It needs cargo and a C compiler, and fetches Filecoin's crates from crates.io.
    """
    folder = library.build()
    _common.report({"folder": folder}, folder)


@command.command(short_help="Prove a sector's C1 output.")
@click.argument("c1_path", metavar="C1")
@click.argument("proof_path", metavar="PROOF")
@click.option(
    "--params",
    "folder",
    envvar="FIL_PROOFS_PARAMETER_CACHE",
    default="/var/tmp/filecoin-proof-parameters",
    show_default=True,
    show_envvar=True,
    metavar="FOLDER",
    help="Where the parameter files are.",
)
@click.option(
    "--miner",
    type=click.IntRange(1, 2**64 - 1),
    metavar="ID",
    help="Check that the sector is this miner's: 1000 for f01000. C1 must have SectorNum.",
)
@_common.device_memory_option
@_common.backend_options
@_common.json_option()
def prove(
    c1_path: str,
    proof_path: str,
    folder: str,
    miner: int | None,
    device: int | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Write the PoRep proof of a sector, 192 bytes a partition.

    C1 is the JSON of seal_commit_phase1's output, bare or as Phase1Out in Curio's and
    lotus-bench's wrapper.

    \b
    Example:
      prover filecoin prove c1.json proof.bin --params /var/tmp/filecoin-proof-parameters
    """
    began = time.monotonic()
    _output.check_destinations([proof_path], [c1_path])
    _cap_threads(threads)
    c1 = _input_files.read(c1_path, "a C1 output").removeprefix(codecs.BOM_UTF8)
    if miner and b'"SectorNum"' not in c1:
        cause = "it has no SectorNum, so --miner cannot be checked"
        raise BadInputError(c1_path, cause, "leave --miner out")
    job = Job(Request(Kind.POREP, [c1], miner_id=miner or 0), c1_path)
    keys = Keys(folder, [device or 0], expected_proofs=job.partitions, **options)

    def work() -> tuple[dict[str, Any], bytes]:
        [key] = keys.for_job(job).values()
        _common.announce(description := key.info())
        with partitions.lanes([key]) as lanes:
            return description, partitions.joined(lanes.prove(job))

    description, proof = _common.interruptible(work)
    _output.write_files((proof_path, proof))
    _common.report(
        {
            "proof": proof_path,
            "bytes": len(proof),
            "partitions": job.partitions,
            "sector_size": job.sector_size,
            "backend": description["backend"],
            "fingerprint": _native.fingerprint(),
            "synthesis_fingerprint": library.locate(library.SYNTHESIS)[1],
            "total_ms": 1000 * (time.monotonic() - began),
        }
    )


@command.command(short_help="Time whole proofs of a made-up sector.")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(_KINDS),
    multiple=True,
    default=_KINDS[:1],
    show_default=True,
    help="Repeatable: the kinds' keys then share the GPU.",
)
@click.option("--params", metavar="FOLDER", help="Use these parameter files, not a test key.")
@click.option(
    "--sector-size",
    type=click.Choice(list(_SECTOR_SIZES), case_sensitive=False),
    default="32G",
    show_default=True,
)
@click.option(
    "--runs", type=click.IntRange(1), default=3, show_default=True, help="Proofs made one by one."
)
@click.option(
    "--batch",
    type=click.IntRange(0, 256),
    default=4,
    show_default=True,
    help="Proofs then asked for all at once, for the sustained rate.",
)
@_common.device_memory_option
@_common.backend_options
@_common.json_option()
def bench(
    kinds: tuple[str, ...],
    params: str | None,
    sector_size: str,
    runs: int,
    batch: int,
    device: int | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Time a real circuit from vanilla proof to bytes, on a sparse sector.

    It needs no sealed sector and no parameter file. filecoin-proofs-api must accept every proof.

    \b
    Example:
      prover filecoin bench --kind porep --sector-size 32G
    """
    from prover._filecoin.bench import measure

    _cap_threads(threads)
    size, options["device"] = _SECTOR_SIZES[sector_size.upper()], device or 0
    result = _common.interruptible(
        lambda: measure([*dict.fromkeys(kinds)], size, runs, batch, params, _common.say, **options)
    )
    _common.announce(result)
    _common.report(result, *_bench_lines(result))


def _cap_threads(threads: int | None) -> None:
    library.cap_threads(threads)
    _common.cap_threads(threads)


def _bench_lines(result: dict[str, Any]) -> Iterator[str]:
    def listed(phases: dict[str, float]) -> str:
        return ", ".join(f"{name} {ms:.0f}" for name, ms in phases.items())

    yield f"fingerprint {result['fingerprint']}"
    host = f"{result['peak_host_bytes'] / 2**30:.1f} GiB on the host"
    yield f"{result['card'] or 'CPU'}, {result['threads']} threads, {host}"
    for kind, of in result["kinds"].items():
        yield f"{kind}: {of['wires']:,} wires, {of['device_bytes'] / 2**30:.1f} GiB on the GPU"
        yield f"  circuit and key  {of['setup_ms']:.0f} ms"
        yield f"  first partition  {of['first_partition_ms']:.0f} ms"
        yield f"  one proof        {of['median_ms']:.0f} ms ({listed(of['phases'])})"
        yield f"  a partition      {listed(of['partition_phases'])}"
        if "sustained_ms" in of:
            busy = f", GPU {of['busy_share']:.0%} busy" if "busy_share" in of else ""
            yield f"  sustained        {of['sustained_ms']:.0f} ms a proof{busy}"
        yield f"  filecoin-proofs-api accepted {of['accepted']} of {of['proof_bytes']} bytes"
