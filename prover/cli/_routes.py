"""Where `prover prove` has its proofs made: in this process, on Ray or by a daemon."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from prover import _native, _witness
from prover._errors import ProverError
from prover._proof import Proof
from prover._proving_key import ProvingKey
from prover._verifying_key import VerifyingKey
from prover.cli import _common


@dataclass(frozen=True)
class Proved:
    proofs: list[Proof]
    compressed: bytes  # For a bellman key, the 192-byte proofs end to end; else empty.
    key_info: dict[str, Any]
    fingerprint: str


def _made(witness: Any) -> Any:
    return witness() if callable(witness) else witness


def load_keys(path: str, device: int | None, **options: Any) -> list[ProvingKey]:
    """Several proofs take every GPU, unless one is named."""
    if options["expected_proofs"] != 1 and device is None:
        return ProvingKey.load_all(path, **options)
    return [ProvingKey.load(path, device=device or 0, **options)]


def prove_all(keys: Any, witnesses: Sequence[Any]) -> list[Proof]:
    from prover._pipeline import prove_many

    proofs = []
    with closing(prove_many(keys, witnesses)) as results:
        for result in results:
            if isinstance(result, Exception):
                raise result
            proofs.append(result)
    return proofs


def _proved(proofs: list[Proof], key_info: dict[str, Any]) -> Proved:
    compressed = b"".join(each.to_bytes() for each in proofs if key_info["format"] == "bellman")
    return Proved(proofs, compressed, key_info, _native.fingerprint())


def here(key: str, witnesses: Sequence[Any], **options: Any) -> Proved:
    def work() -> Proved:
        ready = _witness.vetted(key, witnesses)
        keys = load_keys(key, expected_proofs=len(ready), **options)
        _common.announce(keys[0].info())
        proofs = prove_all(keys, ready) if len(ready) > 1 else [keys[0].prove(_made(ready[0]))]
        return _proved(proofs, keys[0].info())

    return _common.interruptible(work)


def on_ray(key: str, witnesses: Sequence[Any], vk: str | None, **options: Any) -> Proved:
    from prover._cluster import Cluster

    vk = vk and os.path.abspath(vk)
    with Cluster(key, vk=vk, expected_proofs=len(witnesses), **options) as cluster:
        key_info = cluster.info()[0]
        _common.announce(key_info)
        return _proved(prove_all(cluster, witnesses), key_info)


def on_server(
    key: str,
    witnesses: Sequence[Any],
    address: str,
    ca: str | None,
    r1cs: str | None,
    vk: str | None,
) -> Proved:
    from prover._daemon.client import Client

    trusted = VerifyingKey.load(vk) if vk else None
    key, r1cs = _common.for_daemon(key), r1cs and _common.for_daemon(r1cs)
    with Client(address, ca=ca) as client:

        def answer(witness: Any) -> Any:
            try:
                job = client.submit(key, _made(witness), r1cs=r1cs, wait_for_room=True)
                return client.wait(job)
            except ProverError as error:
                if error.subject != "the witness":
                    raise
                raise type(error)(_witness.name_of(witness), error.cause, error.fix) from None

        answers = list(
            ThreadPoolExecutor(jobs_to_keep_busy(client.status())).map(answer, witnesses)
        )
    _common.announce(answers[0].key_info)
    compressed = b"".join(each.compressed for each in answers)
    proofs = [each.proof for each in answers]
    if trusted:  # The daemon is then trusted with nothing, its encoding of the proofs included.
        for proof in proofs:
            trusted.check(proof)
        compressed = compressed and b"".join(proof.to_bytes() for proof in proofs)
    return Proved(proofs, compressed, answers[0].key_info, answers[0].fingerprint)


def jobs_to_keep_busy(status: dict[str, Any]) -> int:
    """One for each of a daemon's lanes, and one waiting for each device."""
    return int(min(3 * len(status["devices"]), status["max_jobs"]))
