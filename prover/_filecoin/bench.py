"""Times whole proofs of made-up sectors, and has Filecoin verify each."""

import ctypes
import os
import resource
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from prover import _native
from prover._errors import BadInputError, FaultError
from prover._filecoin import library, partitions, reference
from prover._filecoin.jobs import Job, Request
from prover._filecoin.keys import Keys, key_options
from prover._filecoin.partitions import Proved
from prover._native import Handle
from prover._proving_key import ProvingKey


@dataclass(frozen=True)
class _Sector:
    kind: str
    case: str
    request: Request
    key: ProvingKey
    setup_ms: float


def open_test_key(
    job: Job, folder: str, *, with_params: bool = False, device: int = 0, **options: Any
) -> ProvingKey:
    """A one-party key. Its `.vk` goes in `folder`, under the name that Filecoin looks for."""
    circuit = job.circuit()
    vk, params = (os.path.join(folder, name) for name in (job.vk_name, job.params_name))
    paths = os.fsencode(vk), os.fsencode(params) if with_params else None
    settings = key_options(job, circuit, device, **options)
    handle = Handle("test_key_open", "key_free", 0, *paths, settings, subject="the test key")
    return ProvingKey(handle, "the test key")


def measure(
    kinds: Sequence[str],
    sector_size: int,
    runs: int,
    batch: int,
    params: str | None,
    say: Callable[[str], None],
    *,
    device: int,
    **options: Any,
) -> dict[str, Any]:
    """All the kinds' keys are open at once, as in a daemon. Without `params` they are test keys."""
    given = None if params is None else Keys(params, [device], **options)
    with tempfile.TemporaryDirectory(prefix="prover-filecoin-") as folder:

        def open_key(job: Job) -> ProvingKey:
            if given is None:
                return open_test_key(job, folder, device=device, **options)
            _lend_vk(os.path.join(given.folder, job.vk_name), folder)
            return given.for_job(job)[device]

        def prepare(kind: str) -> _Sector:
            case = os.path.join(folder, f"{kind}.json")
            say(f"{kind}: making a sparse sector, recording the circuit and opening a key")
            reference.run(folder, "sparse", kind, sector_size, case)
            request, began = reference.read_case(case), time.monotonic()
            return _Sector(kind, case, request, open_key(Job(request)), _ms_since(began))

        sectors, results = [prepare(kind) for kind in kinds], {}
        description = sectors[0].key.info()
        card = device if description["backend"] == "cuda" else None
        for sector in sectors:
            say(f"{sector.kind}: proving")
            timings, proofs = _timed(sector, runs, batch, card)
            _require_accepted(proofs, sector.case, folder)
            placement = sector.key.info()
            results[sector.kind] = {
                **{name: placement[name] for name in ("wires", "device_bytes", "resident_share")},
                "proof_bytes": len(proofs[0]),
                "accepted": len(proofs),
                "setup_ms": sector.setup_ms,
                **timings,
            }
    info = _native.info()
    return {
        "fingerprint": info["fingerprint"],
        "synthesis_fingerprint": library.locate(library.SYNTHESIS)[1],
        "card": None if card is None else info["devices"][card]["name"],
        "threads": info["cpu"]["threads"],
        **{name: description[name] for name in ("backend", "reason")},
        "sector_size": sector_size,
        "kinds": results,
        "peak_host_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10,
    }


def _lend_vk(vk: str, folder: str) -> None:
    """Filecoin's code may write where it looks for keys, so it is never shown the user's folder."""
    if not os.path.isfile(vk):
        fix = "fetch the parameters for this sector size into that folder"
        raise BadInputError(vk, "there is no such file", fix)
    os.symlink(vk, os.path.join(folder, os.path.basename(vk)))


def _require_accepted(proofs: list[bytes], case: str, folder: str) -> None:
    for proof in proofs:
        with open(os.path.join(folder, "proof"), "wb") as file:
            file.write(proof)
        if reference.run(folder, "verify", file.name, case).returncode:
            raise FaultError("the proof", "Filecoin's verifier rejects it", "report this")


def _timed(
    sector: _Sector, runs: int, batch: int, card: int | None
) -> tuple[dict[str, Any], list[bytes]]:
    """One partition, which brings the key back if another has taken its place on the card. Then
    `runs` proofs one after another, and `batch` that are all asked for at once."""
    first = partitions.prove_partition(Job(sector.request), 0, sector.key)
    phases: dict[str, list[float]] = defaultdict(list)
    totals, proofs = [], []
    with partitions.lanes([sector.key]) as lanes:
        for _ in range(runs):
            began = time.monotonic()
            job = Job(sector.request)
            phases["read"].append(_ms_since(began))
            proved = lanes.prove(job)
            totals.append(_ms_since(began))
            phases["synthesis"].append(1000 * partitions.synthesis_seconds(proved))
            phases["proving"].append(1000 * partitions.proving_seconds(proved))
            proofs.append(partitions.joined(proved))
        sustained, more = _sustained(sector.request, lanes, batch, card) if batch else ({}, [])
    return {
        "first_partition_ms": 1000 * (first.ended - first.began),
        "median_ms": statistics.median(totals),
        "runs_ms": totals,
        "phases": {name: statistics.median(values) for name, values in phases.items()},
        "partition_phases": _medians(proved),
        **sustained,
    }, proofs + more


def _sustained(
    request: Request, lanes: partitions.Lanes, batch: int, card: int | None
) -> tuple[dict[str, float], list[bytes]]:
    if card is not None:
        _native.call("busy_start", card)
    began, busy_ms = time.monotonic(), ctypes.c_double()
    with ThreadPoolExecutor(batch) as clients:
        sectors = list(clients.map(lambda _: lanes.prove(Job(request)), range(batch)))
    batch_ms = _ms_since(began)
    result = {"sustained_ms": batch_ms / batch}
    if card is not None:
        _native.call("busy_stop", busy_ms)
        result["busy_share"] = busy_ms.value / batch_ms
    return result, [partitions.joined(each) for each in sectors]


def _medians(proved: list[Proved]) -> dict[str, float]:
    return {
        name: statistics.median(each.phases.get(name, 0) for each in proved)
        for name in proved[0].phases
    }


def _ms_since(began: float) -> float:
    return 1000 * (time.monotonic() - began)
