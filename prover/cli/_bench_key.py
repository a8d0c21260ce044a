"""Times a user's own key and witness: through `prove_many`, or through a daemon."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from prover import _witness
from prover._host_pool import HostPool
from prover._proof import Proof
from prover.cli import _bench_report, _common, _routes


def _copy_into(allocate: Callable[[int], Any], path: str) -> Any:
    source = _witness.host_parts(path)["witness"]
    buffer = allocate(source.size)
    buffer[:] = source.view()
    return buffer


def _row(
    prove: Callable[[int], list[Proof]], info: dict[str, Any], runs: int, batch: int
) -> dict[str, Any]:
    def timed(count: int) -> tuple[float, list[Proof]]:
        started = time.perf_counter()
        proofs = prove(count)
        return (time.perf_counter() - started) * 1000, proofs

    prove(min(batch, 2 * info.get("lanes", 2)))  # Untimed, and enough to warm every lane.
    times, proofs = zip(*(timed(1) for _ in range(runs)), strict=True)
    phases = [each[0].timings for each in proofs]
    return {
        "work": "proof",
        "log_size": info["domain"].bit_length() - 1,
        **{name: info[name] for name in ("curve", "backend", "domain", "streamed", "load_ms")},
        "resident_share": info.get("resident_share", 0),  # An older daemon does not say.
        "runs": runs,
        "median_ms": statistics.median(times),
        "min_ms": min(times),
        "max_ms": max(times),
        "phases": {name: statistics.median(p.get(name, 0) for p in phases) for name in phases[0]},
        **({"batch": batch, "batch_ms": timed(batch)[0]} if batch > 1 else {}),
    }


def here(
    key: str, witness: str, r1cs: str | None, runs: int, batch: int, **options: Any
) -> dict[str, Any]:
    pinned = _copy_into(lambda size: HostPool(1, size).take(), witness)
    keys = _routes.load_keys(key, r1cs=r1cs, **options)
    row = _row(lambda count: _routes.prove_all(keys, [pinned] * count), keys[0].info(), runs, batch)
    return _bench_report.local_result([row], options["device"], options["expected_proofs"])


def on_server(
    key: str,
    witness: str,
    r1cs: str | None,
    address: str,
    ca: str | None,
    runs: int,
    batch: int,
    **_: Any,
) -> dict[str, Any]:
    from prover._daemon.client import Client

    key, r1cs = _common.for_daemon(key), r1cs and _common.for_daemon(r1cs)
    with Client(address, ca=ca) as client:
        status, shared = client.status(), _copy_into(client.buffer, witness)
        threads = ThreadPoolExecutor(_routes.jobs_to_keep_busy(status))

        def prove(_: int) -> Proof:
            return client.wait(client.submit(key, shared, r1cs=r1cs, wait_for_room=True)).proof

        info = client.preload(key, r1cs=r1cs)
        row = _row(lambda count: list(threads.map(prove, range(count))), info, runs, batch)
    card = status["devices"][0] if status["backend"] == "cuda" else None
    return {"fingerprint": status["fingerprint"], "card": card, "server": address, "results": [row]}
