"""Where `prover prove` has its proofs made: in this process, on Ray or by a daemon."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from prover import _input_files, _native, _witness
from prover._errors import ProverError
from prover._proof import Proof
from prover._proving_key import ProvingKey
from prover._verifying_key import VerifyingKey
from prover.cli import _common


@dataclass(frozen=True)
class Work:
    """The files to prove: witnesses, or the inputs of a generator."""

    files: Sequence[str]
    deliver: Callable[[int, Proof, bytes], None]  # As `Destination.add`.
    generator: str | None = None
    producers: int | None = None
    keep_going: bool = False


@dataclass
class Proved:
    key_info: dict[str, Any]
    fingerprint: str
    count: int = 0
    timings: dict[str, float] = field(default_factory=dict)  # Summed over the proofs.
    failures: dict[int, ProverError] = field(default_factory=dict)  # By the file's index.

    def collect(
        self,
        work: Work,
        results: Iterable[Proof | Exception],
        compress: Callable[[Proof], bytes] = Proof.to_bytes,
    ) -> "Proved":
        for index, result in enumerate(results):
            if isinstance(result, Proof):
                bellman = self.key_info["format"] == "bellman"
                work.deliver(index, result, compress(result) if bellman else b"")
                self.count += 1
                for name, ms in result.timings.items():
                    self.timings[name] = self.timings.get(name, 0) + ms
            elif isinstance(result, ProverError):
                self.failures[index] = _about(work, index, result)
                if not work.keep_going:
                    raise self.failures[index]
            else:
                raise result
        return self


def _about(work: Work, index: int, error: ProverError) -> ProverError:
    """Another process does not know the file's name, and a batch's error must say which it met."""
    name, subject, cause, fix = work.files[index], error.subject, error.cause, error.fix
    if subject in _witness.UNNAMED:
        subject = name
    elif len(work.files) > 1 and subject not in (name, _input_files.PASTED):
        cause += f" (while proving {name})"
    if len(work.files) > 1 and subject == name and not work.keep_going:
        fix += "; --keep-going proves and keeps the others"
    return type(error)(subject, cause, fix)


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


def _through_pipeline(keys: Any, info: dict[str, Any], work: Work, items: Sequence[Any]) -> Proved:
    from prover._pipeline import prove_many

    _common.announce(info)
    results = prove_many(keys, items, generator=work.generator, producers=work.producers)
    with closing(results):
        return Proved(info, _native.fingerprint()).collect(work, results)


def _attempt(prove: Callable[[], Proof]) -> Proof | ProverError:
    try:
        return prove()
    except ProverError as error:
        return error


def here(key: str, work: Work, **options: Any) -> Proved:
    def prove() -> Proved:
        items = work.files
        if work.generator:
            from prover._circom import generator

            generator.load_in_background(work.generator)
        elif not work.keep_going:
            items = _witness.vetted(key, items)
        keys = load_keys(key, expected_proofs=len(items), **options)
        info = keys[0].info()
        if len(items) > 1:
            return _through_pipeline(keys, info, work, items)
        _common.announce(info)
        result = _attempt(functools.partial(keys[0].prove, items[0], generator=work.generator))
        return Proved(info, _native.fingerprint()).collect(work, [result])

    return _common.interruptible(prove)


def on_ray(key: str, work: Work, vk: str | None, **options: Any) -> Proved:
    from prover._cluster import Cluster

    vk = vk and os.path.abspath(vk)
    with Cluster(key, vk=vk, expected_proofs=len(work.files), **options) as cluster:
        return _through_pipeline(cluster, cluster.info()[0], work, work.files)


def on_server(
    key: str, work: Work, address: str, ca: str | None, r1cs: str | None, vk: str | None
) -> Proved:
    """A generator that is on this machine runs here, and any other in the daemon."""
    from prover._daemon.client import Client

    trusted = VerifyingKey.load(vk) if vk else None
    key, r1cs = _common.for_daemon(key), r1cs and _common.for_daemon(r1cs)
    with Client(address, ca=ca) as client:
        status, info = client.status(), client.preload(key, r1cs=r1cs)
        _common.announce(info)
        make, theirs = None, work.generator
        if work.generator and os.path.exists(work.generator):
            from prover._circom.generator import Generator

            make, theirs = Generator(work.generator, info), None
        proved, encodings = Proved(info, status["fingerprint"]), {}

        def prove(given: str) -> Proof:
            witness = make(given) if make else given
            job = client.submit(key, witness, r1cs=r1cs, generator=theirs, wait_for_room=True)
            answer = client.wait(job)
            proved.fingerprint, encodings[answer.proof] = answer.fingerprint, answer.compressed
            if trusted:
                trusted.check(answer.proof)
            ms = witness.ms if isinstance(witness, _witness.Made) else None
            return replace(answer.proof, timings=_witness.timed(answer.proof.timings, ms))

        jobs = jobs_to_keep_busy(status)
        if work.generator:
            jobs = work.producers or jobs + (
                make.at_once(len(os.sched_getaffinity(0))) if make else status["producers"]
            )
        threads = ThreadPoolExecutor(jobs)
        try:
            results = threads.map(_attempt, (functools.partial(prove, each) for each in work.files))
            # With a key of our own the daemon is trusted with nothing, not even its encoding.
            return proved.collect(
                work, results, Proof.to_bytes if trusted else encodings.__getitem__
            )
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def jobs_to_keep_busy(status: dict[str, Any]) -> int:
    """One for each of a daemon's lanes, and one waiting for each device."""
    return int(min(3 * len(status["devices"]), status["max_jobs"]))
