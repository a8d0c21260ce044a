"""A loaded proving key, and the proofs in flight on it."""

import copy
import ctypes
import functools
import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from prover import (
    _abi,
    _curves,
    _input_files,
    _json_input,
    _native,
    _proof,
    _verifying_key,
    _witness,
)
from prover._errors import BadInputError, ProverError
from prover._native import Handle, StrPath
from prover._proof import Proof
from prover._verifying_key import VerifyingKey


class Job:
    """A proof in flight, from `ProvingKey.start`. Dropping it unfinished leaks nothing."""

    def __init__(self, handle: Handle, curve: str, public_count: int, subject: str) -> None:
        self._state: Handle | Proof | ProverError = handle
        self._curve, self._public_count, self._subject = curve, public_count, subject
        self._finishing = threading.Lock()

    def finish(self) -> Proof:
        """Waits for the proof and verifies it. A bad witness raises `RejectedError`."""
        with self._finishing:
            if isinstance(self._state, Handle):
                try:
                    self._state = self._collect(self._state)
                except ProverError as error:
                    self._state = copy.copy(error)
            # Copies have no traceback, which would tie the caller's witness into a cycle with us.
            if isinstance(self._state, ProverError):
                raise copy.copy(self._state)
            return self._state

    def _collect(self, handle: Handle) -> Proof:
        raw = _abi.Proof()
        public = ctypes.create_string_buffer(self._public_count * _abi.SCALAR_BYTES)
        timings = _native.call_for_json("finish", handle, raw, public, subject=self._subject)
        proof = _proof.from_struct(raw, self._curve)
        return replace(proof, public=tuple(_curves.unpack(public.raw)), timings=timings)


class ProvingKey:
    """A snarkjs .zkey or bellman .params, resident on one backend. Threads may share it."""

    def __init__(self, handle: Handle, path: str) -> None:
        self._handle: Handle | None = handle
        self.path = path
        self._description = self.info()
        self.curve: str = self._description["curve"]
        self.backend: str = self._description["backend"]

    @staticmethod
    def load(
        path: StrPath,
        *,
        r1cs: StrPath | None = None,
        vk: VerifyingKey | StrPath | None = None,
        backend: str = "auto",
        device: int = 0,
        device_memory: int | None = None,
        expected_proofs: int | None = None,
        dense_share: float | None = None,
    ) -> "ProvingKey":
        """Maps the file, which must stay unchanged while the key is in use.

        r1cs: names a bad witness's first broken constraint. A bellman key needs it, except for
            assignments.
        vk: a trusted verification key, which this key's own must equal.
        device_memory: bytes that may be allocated on the GPU; a larger key is streamed.
        expected_proofs: tables are precomputed only where they pay. None is very many.
        dense_share: the share of a witness expected to be neither 0 nor 1, for the same choice.
        """
        options = _native.options(backend, device, device_memory, expected_proofs)
        if dense_share is not None:
            if not 0 < dense_share <= 1:
                cause = f"{dense_share} is out of range"
                raise BadInputError("dense_share", cause, "give a share above 0, up to 1")
            options.dense_share = dense_share
        options.r1cs = None if r1cs is None else _native.c_path(r1cs)
        if vk is not None:
            vk = vk if isinstance(vk, VerifyingKey) else VerifyingKey.load(vk)
            options.trusted_vk = vk._handle.address
        subject = os.fspath(path)
        handle = Handle("key_open", "key_free", _binary_key(path), options, subject=subject)
        return ProvingKey(handle, subject)

    @staticmethod
    def load_all(path: StrPath, **options: Any) -> "list[ProvingKey]":
        """One copy on each visible GPU, or one on the CPU, for `prove_many`."""
        first = ProvingKey.load(path, device=0, **options)
        others = _native.info()["devices"][1:] if first.backend == "cuda" else []
        options["backend"] = "cuda"
        return [first, *(ProvingKey.load(path, device=gpu["index"], **options) for gpu in others)]

    def info(self) -> dict[str, Any]:
        """Its sizes, its backend and why, its device memory, its load time and any warnings."""
        return _native.call_for_json("key_describe", self._open_handle())

    @functools.cached_property
    def verifying_key(self) -> VerifyingKey:
        """The key's own, which shows only that the key agrees with itself."""
        handle = self._open_handle()
        points = _native.call("vk_get_points", _native.call("key_get_vk", handle))
        return _verifying_key.from_points(points.contents, self.path)

    def start(self, witness: Any, *, insecure_test_blinding: tuple[int, int] | None = None) -> Job:
        """Returns once the backend can take the next job; the witness may then be freed."""
        blinding = None
        if insecure_test_blinding is not None:
            r, s = insecure_test_blinding
            blinding = _abi.TestBlinding.from_buffer_copy(_curves.pack((r, s)))
        handle = _witness.start(self._open_handle(), self._description["wires"], witness, blinding)
        return Job(handle, self.curve, self._description["public"], _witness.name_of(witness))

    def prove(
        self, witness: Any, *, insecure_test_blinding: tuple[int, int] | None = None
    ) -> Proof:
        """A verified proof, from a path, bytes, a list, an array or an `Assignment`.

        `insecure_test_blinding` fixes the paper's r and s. It is for tests only: whoever knows
        them can test guesses at the witness.
        """
        return self.start(witness, insecure_test_blinding=insecure_test_blinding).finish()

    def verify(self, proof: Proof, public: Iterable[int | str] | None = None) -> bool:
        return self.verifying_key.verify(proof, public)

    def close(self) -> None:
        """Frees the key as soon as its jobs are done. Dropping the object does the same."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_handle(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise BadInputError(self.path, "the key has been closed", "load it again")
        return handle


def check_key(path: StrPath, *, backend: str = "auto", device: int = 0) -> dict[str, Any]:
    """Checks every point's range, curve and subgroup; `RejectedError` names the first bad one."""
    options = _native.options(backend, device)
    return _native.call_for_json("key_check", _binary_key(path), options, subject=os.fspath(path))


def _binary_key(path: StrPath) -> bytes:
    """The path for the library, which does not know JSON files apart."""
    if _input_files.is_json(_input_files.peek(path) or b""):
        kind = _json_input.describe(_json_input.load(path, "a proving key"))
        cause = f"it is {kind} in JSON, not a proving key"
        raise BadInputError(os.fspath(path), cause, "give the .zkey or .params file first")
    return _native.c_path(path)
