"""A loaded proving key, and the proofs in flight on it."""

import copy
import ctypes
import functools
import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from prover import (
    _abi,
    _curves,
    _input_files,
    _json_input,
    _memory_file,
    _native,
    _proof,
    _verifying_key,
    _witness,
)
from prover._errors import BadInputError, ProverError, RejectedError
from prover._host_pool import WitnessBuffers
from prover._native import Handle, StrPath
from prover._proof import Proof
from prover._verifying_key import VerifyingKey

if TYPE_CHECKING:
    from prover._circom.generator import Generator


class Job:
    """A proof in flight, from `ProvingKey.start`. Dropping it unfinished leaks nothing."""

    def __init__(self, handle: Handle, key: "ProvingKey", witness: Any) -> None:
        self._state: Handle | Proof | ProverError = handle
        self._curve, self._public_count = key.curve, key._description["public"]
        self._subject, self._r1cs = _witness.name_of(witness), key._r1cs
        self._witness_ms = witness.ms if isinstance(witness, _witness.Made) else None
        self._finishing = threading.Lock()

    def finish(self) -> Proof:
        """Waits for the proof and verifies it. A bad witness raises `RejectedError`."""
        with self._finishing:
            if isinstance(self._state, Handle):
                try:
                    self._state = self._collect(self._state)
                except ProverError as error:
                    self._state = copy.copy(
                        _explained(error, self._r1cs, self._witness_ms is not None)
                    )
            # Copies have no traceback, which would tie the caller's witness into a cycle with us.
            if isinstance(self._state, ProverError):
                raise copy.copy(self._state)
            return self._state

    def _collect(self, handle: Handle) -> Proof:
        raw = _abi.Proof()
        public = ctypes.create_string_buffer(self._public_count * _abi.SCALAR_BYTES)
        timings = _native.call_for_json("finish", handle, raw, public, subject=self._subject)
        proof = _proof.from_struct(raw, self._curve)
        return replace(
            proof,
            public=tuple(_curves.unpack(public.raw)),
            timings=_witness.timed(timings, self._witness_ms),
        )


def _explained(error: ProverError, r1cs: str | None, generated: bool) -> ProverError:
    """Adds to a rejection what the library does not know: signals' names, and who made them."""
    if not isinstance(error, RejectedError):
        return error
    from prover._circom import symbols

    cause = symbols.with_wire_names(error.cause, symbols.for_file(r1cs))
    same_run = "check that the generator and the key come from the same run of circom; "
    return RejectedError(error.subject, cause, same_run * generated + error.fix)


class ProvingKey:
    """A snarkjs .zkey or bellman .params, resident on one backend. Threads may share it."""

    def __init__(self, handle: Handle, path: str, r1cs: str | None = None) -> None:
        self._handle: Handle | None = handle
        self.path, self._r1cs = path, r1cs
        self._pinned = WitnessBuffers()
        self._description = self.info()
        self.curve: str = self._description["curve"]
        self.backend: str = self._description["backend"]

    @staticmethod
    def load(
        path: StrPath | bytes,
        *,
        r1cs: StrPath | None = None,
        vk: VerifyingKey | StrPath | None = None,
        backend: str = "auto",
        device: int = 0,
        device_memory: int | None = None,
        expected_proofs: int | None = None,
        dense_share: float | None = None,
    ) -> "ProvingKey":
        """Maps the file, which must stay unchanged while the key is in use. Bytes are copied.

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
        with _memory_file.as_path(path, "the key") as file:
            subject = os.fsdecode(file) if file is path else "the key"
            handle = Handle("key_open", "key_free", _binary_key(file), options, subject=subject)
        return ProvingKey(handle, subject, None if r1cs is None else os.fsdecode(r1cs))

    @staticmethod
    def load_all(path: StrPath | bytes, **options: Any) -> "list[ProvingKey]":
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

    def start(
        self,
        witness: Any,
        *,
        generator: StrPath | None = None,
        insecure_test_blinding: tuple[int, int] | None = None,
    ) -> Job:
        """Returns once the backend can take the next job; the witness may then be freed."""
        blinding = None
        if insecure_test_blinding is not None:
            r, s = insecure_test_blinding
            blinding = _abi.TestBlinding.from_buffer_copy(_curves.pack((r, s)))
        key = self._open_handle()
        if generator is not None:
            witness = self._generator(generator)(witness)
        try:
            handle = _witness.start(key, self._description["wires"], witness, blinding)
        except RejectedError as error:
            raise _explained(error, self._r1cs, isinstance(witness, _witness.Made)) from None
        return Job(handle, self, witness)

    def prove(
        self,
        witness: Any,
        *,
        generator: StrPath | None = None,
        insecure_test_blinding: tuple[int, int] | None = None,
    ) -> Proof:
        """A verified proof, from a path, bytes, a list, an array or an `Assignment`.

        With a `generator`, circom's .wasm or native program, `witness` is the circuit's named
        inputs: a mapping, or an input.json's path or bytes.

        `insecure_test_blinding` fixes the paper's r and s. It is for tests only: whoever knows
        them can test guesses at the witness.
        """
        blinding = insecure_test_blinding
        return self.start(witness, generator=generator, insecure_test_blinding=blinding).finish()

    def verify(self, proof: Proof, public: Iterable[int | str] | None = None) -> bool:
        return self.verifying_key.verify(proof, public)

    def close(self) -> None:
        """Frees the key as soon as its jobs are done. Dropping the object does the same."""
        self._handle, self._pinned = None, WitnessBuffers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _generator(self, path: StrPath) -> "Generator":
        from prover._circom.generator import Generator

        if self.backend == "cuda":
            return Generator(path, self._description, allocate=self._pinned.take)
        return Generator(path, self._description)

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
