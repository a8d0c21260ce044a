"""A key resident on the workers of a Ray cluster. It needs the extra `[ray]`.

Ray places the actors, restarts one that dies and sends its jobs again. It may also spill any large
argument to disk, so a witness travels encrypted. Its one-time key is a small argument, which Ray
keeps in the task's description and out of the object store.
"""

import hashlib
import logging
import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from prover import _core_dumps, _input_files, _native, _witness
from prover._circom import inputs
from prover._circom.generator import Generator
from prover._errors import FaultError, ProverError, UnavailableError, require_extra
from prover._native import StrPath
from prover._pipeline import LANES_PER_KEY
from prover._proof import Proof
from prover._proving_key import ProvingKey

require_extra("ray", "ray", "cryptography")

import ray  # noqa: E402
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes  # noqa: E402

_RETRIES = 3  # Of a job whose worker dies; so one job cannot go on killing workers.
_LONGEST_TIMEOUT = 1e8  # Ray counts in milliseconds, and overflows.
_PIECE_BYTES = 1 << 26
_MAX_JOBS = 32  # At once on a worker; the caller decides how many it sends.


def _apply_keystream(secret: bytes, parts: dict[str, Any]) -> dict[str, bytearray]:
    """Encrypts, and equally decrypts. Tampering can only spoil a proof, and each is verified."""
    stream = Cipher(algorithms.AES(secret), modes.CTR(bytes(16))).encryptor()
    results = {}
    for name, part in parts.items():
        source, results[name] = memoryview(part), bytearray(len(part))
        for at in range(0, len(source), _PIECE_BYTES):
            results[name][at : at + _PIECE_BYTES] = stream.update(source[at : at + _PIECE_BYTES])
    return results


class _Actor:
    """Checks its build each time it starts: after a restart it may be on another machine."""

    def __init__(self, index: int, expected: str, path: str, options: dict[str, Any]) -> None:
        self._key: ProvingKey | ProverError
        _core_dumps.forbid()
        name = f"worker {index} on {socket.gethostname()}"
        try:
            if _native.fingerprint() != expected:
                cause = f"it runs build {_native.fingerprint()}, not {expected}"
                raise UnavailableError("its library", cause, "build the same sources on every node")
            self._key = ProvingKey.load(path, **options)
        except ProverError as error:
            self._key = type(error)(f"{name}: {error.subject}", error.cause, error.fix)

    def describe(self) -> dict[str, Any] | ProverError:
        if isinstance(self._key, ProverError):
            return self._key
        _exit_if_device_lost()
        return {**self._key.info(), "host": socket.gethostname(), "pid": os.getpid()}

    def producers(self, generator: str, digest: bytes) -> int | ProverError:
        """How many witnesses it would make at once; 0 if it lacks this very generator."""
        if isinstance(self._key, ProverError):
            return self._key
        with suppress(ProverError):
            if _digest(generator) == digest:
                return self._key._generator(generator).at_once()
        return 0

    def prove(
        self, secret: bytes, sealed: dict[str, bytearray], generator: str | None
    ) -> Proof | ProverError:
        if isinstance(self._key, ProverError):
            return self._key
        parts = {name: memoryview(part) for name, part in _apply_keystream(secret, sealed).items()}
        try:
            given = parts["inputs"] if generator else _witness.from_parts(parts)
            return self._key.prove(given, generator=generator)
        except ProverError as error:
            _exit_if_device_lost()
            return error


def _exit_if_device_lost() -> None:
    """Ray then starts a new process, and sends it the calls that were ours."""
    if _native.device_lost():
        os._exit(1)


def _digest(path: str) -> bytes:
    with _input_files.reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True)
class _Inputs:
    """Named inputs on their way to a worker's generator."""

    name: str
    json: bytes = field(repr=False)
    generator: str


class _WorkersGenerator:
    """What `prove_many` sees in place of a generator, when every worker has its file."""

    def __init__(self, path: str, producers: int) -> None:
        self._path = path
        self.copies_of_keys = min(1 + -(-producers // LANES_PER_KEY), _MAX_JOBS // LANES_PER_KEY)

    def __call__(self, given: Any) -> _Inputs:
        given = given() if callable(given) else given
        return _Inputs(inputs.name_of(given), inputs.to_json(inputs.read(given)), self._path)

    def at_once(self) -> int:
        return 1


def _fetch(reference: Any, timeout: float | None = None) -> Any:
    try:
        answer = ray.get(reference, timeout=timeout)
    except ray.exceptions.GetTimeoutError:
        cause = f"a worker did not start within {timeout} s"
        raise UnavailableError("the cluster", cause, "see `ray status` for free room") from None
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise FaultError("a worker", cause, "see Ray's logs, and submit the job again") from error
    if isinstance(answer, ProverError):
        raise answer
    return answer


class _Job:
    def __init__(self, reference: Any, name: str, witness_ms: float | None) -> None:
        self._reference, self._name, self._witness_ms = reference, name, witness_ms

    def finish(self) -> Proof:
        try:
            proof: Proof = _fetch(self._reference)
        except ProverError as error:
            if error.subject not in _witness.UNNAMED:
                raise
            raise type(error)(self._name, error.cause, error.fix) from None
        return replace(proof, timings=_witness.timed(proof.timings, self._witness_ms))


class _Worker:
    """What `prove_many` sees in place of a local key."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def start(self, witness: Any) -> _Job:
        parts: dict[str, Any]
        if isinstance(witness, _Inputs):
            parts, name, generator = {"inputs": witness.json}, witness.name, witness.generator
        else:
            held = _witness.host_parts(witness)
            parts = {part: memory.view() for part, memory in held.items()}
            name, generator = _witness.name_of(witness), None
        secret = os.urandom(32)
        reference = self.actor.prove.remote(secret, _apply_keystream(secret, parts), generator)
        return _Job(reference, name, witness.ms if isinstance(witness, _witness.Made) else None)


class Cluster:
    """Loads a key on each worker. Pass it to `prove_many` in place of a key.

    path, r1cs: files that every node can read under the same name.
    address: the running cluster, unless `ray.init` was already called.
    workers: by default one for each GPU; with none, or backend="cpu", one for each node.
    expect_fingerprint: the build that every worker must run; by default this process's.
    timeout: seconds for the workers to start.
    options: those of `ProvingKey.load`.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        r1cs: StrPath | None = None,
        address: str = "auto",
        workers: int | None = None,
        backend: str = "auto",
        expect_fingerprint: str | None = None,
        timeout: float | None = 600,
        **options: Any,
    ) -> None:
        expected = expect_fingerprint or _native.fingerprint()
        _connect(address)
        gpus = 0 if backend == "cpu" else int(ray.cluster_resources().get("GPU", 0))
        known = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in known)
        count = _native.bounded("workers", (gpus or nodes) if workers is None else workers, 1)
        options["r1cs"] = r1cs and os.path.abspath(r1cs)
        options["backend"] = "cuda" if gpus else backend
        actors = ray.remote(_Actor).options(
            num_gpus=min(gpus, 1),
            num_cpus=1,
            scheduling_strategy="SPREAD",
            max_concurrency=_MAX_JOBS,
            max_restarts=-1,
            max_task_retries=_RETRIES,
        )
        self._workers = [
            _Worker(actors.remote(index, expected, os.path.abspath(path), options))
            for index in range(count)
        ]
        self._timeout = None if timeout is None or timeout > _LONGEST_TIMEOUT else timeout
        try:
            self.info()
        except BaseException:
            self.close()
            raise

    def info(self) -> list[dict[str, Any]]:
        """Each worker's `ProvingKey.info()`, with its `host` and `pid`."""
        return [_fetch(worker.actor.describe.remote(), self._timeout) for worker in self._workers]

    def _generator(self, path: StrPath) -> Generator | _WorkersGenerator:
        """The workers run it if they all have it under the same name; else this process does."""
        full = os.path.abspath(path)
        if os.path.isfile(full):
            digest = _digest(full)
            asked = [worker.actor.producers.remote(full, digest) for worker in self._workers]
            if producers := min(_fetch(each, self._timeout) for each in asked):
                return _WorkersGenerator(full, producers)
        return Generator(path, self.info()[0])

    def close(self) -> None:
        """Ends the workers, and with them any jobs in flight."""
        while self._workers:
            ray.kill(self._workers.pop().actor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _connect(address: str) -> None:
    try:
        if not ray.is_initialized():
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = f"no Ray cluster answers there: {str(error).partition('. ')[0]}"
        raise UnavailableError(address, cause, "start one with `ray start --head`") from None
