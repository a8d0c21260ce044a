"""Proves a job's partitions, each on a lane that makes its witness and then waits for its proof.

A device has two lanes, so one synthesises while the other proves, and no more witnesses than
lanes ever exist.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

from prover import _abi, _proving_key
from prover._filecoin.jobs import Job
from prover._native import Handle
from prover._pipeline import LANES_PER_KEY
from prover._proving_key import ProvingKey


@dataclass(frozen=True)
class Proved:
    """A partition's 192 bytes, and `time.monotonic()` at the edges of its two phases."""

    proof: bytes
    began: float
    synthesised: float
    ended: float
    phases: Mapping[str, float]  # The prover's own, in ms.


def prove_partition(job: Job, partition: int, key: ProvingKey) -> Proved:
    began = time.monotonic()
    witness = job.witness(partition)
    synthesised = time.monotonic()
    packed = witness.view(_abi.PackedWitness)
    started = Handle("start_packed", "job_free", key._open_handle(), packed, None, subject=key.path)
    del packed, witness
    proof = _proving_key.Job(started, key, key.path).finish()
    return Proved(proof.to_bytes(), began, synthesised, time.monotonic(), proof.timings)


def joined(proved: Sequence[Proved]) -> bytes:
    return b"".join(each.proof for each in proved)


def synthesis_seconds(proved: Sequence[Proved]) -> float:
    return sum(each.synthesised - each.began for each in proved)


def proving_seconds(proved: Sequence[Proved]) -> float:
    """The time during which the prover held at least one of the partitions."""
    total, reached = 0.0, 0.0
    for each in sorted(proved, key=lambda each: each.synthesised):
        total += max(0, each.ended - max(each.synthesised, reached))
        reached = max(reached, each.ended)
    return total


class Lanes:
    """Lanes for one circuit, outside the daemon. Threads may share them."""

    def __init__(self, keys: Sequence[ProvingKey], threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self._free: SimpleQueue[ProvingKey] = SimpleQueue()
        for key in [*keys] * LANES_PER_KEY:
            self._free.put(key)

    def prove(self, job: Job) -> list[Proved]:
        def on_a_lane(partition: int) -> Proved:
            key = self._free.get()
            try:
                return prove_partition(job, partition, key)
            finally:
                self._free.put(key)

        return list(self._threads.map(on_a_lane, range(job.partitions)))


@contextmanager
def lanes(keys: Sequence[ProvingKey]) -> Iterator[Lanes]:
    with ThreadPoolExecutor(len(keys) * LANES_PER_KEY, "lane") as threads:
        yield Lanes(keys, threads)
