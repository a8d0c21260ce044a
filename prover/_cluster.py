"""A key resident on the workers of a Ray cluster. It needs the extra `[ray]`.

Ray places the actors, restarts one that dies and sends its jobs again. It may also spill any large
argument to disk, so a witness travels encrypted. Its one-time key is a small argument, which Ray
keeps in the task's description and out of the object store.
"""

import logging
import os
import socket
from typing import Any, Self

from prover import _native, _witness
from prover._errors import FaultError, ProverError, UnavailableError, require_extra
from prover._native import StrPath
from prover._pipeline import LANES_PER_KEY
from prover._proof import Proof
from prover._proving_key import ProvingKey

require_extra("ray", "ray", "cryptography")

import ray  # noqa: E402
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes  # noqa: E402

_RETRIES = 3  # Of a job whose worker dies; so one job cannot go on killing workers.
_PIECE_BYTES = 1 << 26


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
        return {**self._key.info(), "host": socket.gethostname(), "pid": os.getpid()}

    def prove(self, secret: bytes, sealed: dict[str, bytearray]) -> Proof | ProverError:
        if isinstance(self._key, ProverError):
            return self._key
        parts = {name: memoryview(part) for name, part in _apply_keystream(secret, sealed).items()}
        try:
            return self._key.prove(_witness.from_parts(parts))
        except ProverError as error:
            return error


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
    def __init__(self, reference: Any) -> None:
        self._reference = reference

    def finish(self) -> Proof:
        proof: Proof = _fetch(self._reference)
        return proof


class _Worker:
    """What `prove_many` sees in place of a local key."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def start(self, witness: Any) -> _Job:
        secret, parts = os.urandom(32), _witness.host_parts(witness)
        sealed = _apply_keystream(secret, {name: part.view() for name, part in parts.items()})
        return _Job(self.actor.prove.remote(secret, sealed))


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
        timeout: float = 600,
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
            max_concurrency=LANES_PER_KEY,
            max_restarts=-1,
            max_task_retries=_RETRIES,
        )
        self._workers = [
            _Worker(actors.remote(index, expected, os.path.abspath(path), options))
            for index in range(count)
        ]
        self._timeout = timeout
        try:
            self.info()
        except BaseException:
            self.close()
            raise

    def info(self) -> list[dict[str, Any]]:
        """Each worker's `ProvingKey.info()`, with its `host` and `pid`."""
        return [_fetch(worker.actor.describe.remote(), self._timeout) for worker in self._workers]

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
