import asyncio
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from prover import _native
from prover._errors import require_extra
from prover.cli import _common
from prover.cli._common import Command


def _default_address() -> str:
    folder = os.environ.get("XDG_RUNTIME_DIR") or os.path.expanduser("~")
    return f"unix:{folder}/prover.sock"


def _count_option(name: str, default: int | None, text: str) -> Callable[[Command], Command]:
    return click.option(
        name, type=click.IntRange(1), default=default, show_default=True, metavar="N", help=text
    )


@click.command("serve", short_help="Run the proving daemon.")
@click.option(
    "--keys",
    "folders",
    multiple=True,
    metavar="FOLDER",
    help="Keys and .r1cs files are opened only under these; repeatable.",
)
@click.option(
    "--filecoin", metavar="FOLDER", help="Also answer Curio, with the parameter files here."
)
@click.option(
    "--filecoin-without-tls-or-token",
    "curio_address",
    metavar="ADDRESS",
    help="Answer Curio here instead. Anyone who can reach it can read its traffic and send jobs.",
)
@click.option(
    "--listen",
    default=_default_address,
    metavar="ADDRESS",
    help="unix:PATH or HOST:PORT.  [default: prover.sock in $XDG_RUNTIME_DIR, else at home]",
)
@click.option(
    "--tls-cert", metavar="FILE", help="Beyond loopback, TLS and PROVER_TOKEN are needed."
)
@click.option("--tls-key", metavar="FILE")
@_count_option("--max-jobs", 256, "Jobs accepted and not yet done.")
@click.option(
    "--max-bytes",
    type=_common.byte_count,
    default="8G",
    show_default=True,
    metavar="SIZE",
    help="Their witnesses' total size.",
)
@_count_option("--keep-results", 4096, "Results remembered, with their idempotency keys.")
@click.option(
    "--key-memory",
    type=_common.byte_count,
    metavar="SIZE",
    help="For resident keys.  [default: 85% of each GPU, or half the host's memory]",
)
@_count_option("--expected-proofs", None, "For each key; 1 precomputes no tables.")
@click.option(
    "--metrics", type=click.IntRange(0, 65535), metavar="PORT", help="For Prometheus, on loopback."
)
@_common.backend_options
@_common.json_option()
def command(
    folders: tuple[str, ...],
    filecoin: str | None,
    curio_address: str | None,
    listen: str,
    tls_cert: str | None,
    tls_key: str | None,
    max_jobs: int,
    max_bytes: int,
    keep_results: int,
    metrics: int | None,
    threads: int | None,
    **engine_options: Any,
) -> None:
    """Serve proofs over gRPC. SIGTERM finishes the accepted jobs; a second one does not wait.

    \b
    Example:
      prover serve --keys /var/lib/keys --listen unix:/run/prover.sock
    """
    if filecoin is None and (curio_address is not None or not folders):
        raise click.UsageError("give --filecoin" if folders else "give --keys or --filecoin")
    require_extra("serve", "grpc_health.v1.health", "prometheus_client")
    from prover._daemon import engine, jobs, protocol, scheduler, server

    address = protocol.Address.parse(listen)
    curio = None
    if filecoin is not None:
        from prover.cli.filecoin_serve import Curio

        curio = Curio(filecoin, address, bool(tls_cert), curio_address, threads)
    endpoint = server.Endpoint(address, tls_cert, tls_key, protocol.token_from_environment())
    _common.cap_threads(threads)
    backend = engine.Engine(list(folders), **engine_options)

    def on_ready(address: str, metrics_url: str | None) -> None:
        fingerprint = _native.fingerprint()
        _common.report(
            {"address": address, "metrics": metrics_url, "fingerprint": fingerprint},
            f"listening on {address}, with {', '.join(backend.device_names)}",
            f"fingerprint {fingerprint}",
            *([f"metrics at {metrics_url}"] if metrics_url else []),
        )
        sys.stdout.flush()

    queue = scheduler.Scheduler(backend.managers, max_jobs, max_bytes, _native.fingerprint())
    others = [curio.service(backend, engine_options)] if curio else []
    results = jobs.Jobs(keep_results)
    asyncio.run(server.serve(endpoint, backend, queue, results, metrics, on_ready, others))
