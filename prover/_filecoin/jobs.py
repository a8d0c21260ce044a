"""A request for a Filecoin proof, and the circuit and witnesses that follow from it."""

import ctypes
import enum
import json
from collections.abc import Sequence
from dataclasses import dataclass

from prover import _abi
from prover._filecoin import library
from prover._native import Handle


class Kind(enum.IntEnum):
    """Numbered as in Curio's requests."""

    POREP = 1
    SNAP_DEALS = 2
    WINDOW_POST = 3
    WINNING_POST = 4


@dataclass(frozen=True)
class Request:
    """The fields of curio.proto that say what to prove. PoRep's one vanilla proof is C1's JSON."""

    kind: int
    vanilla_proofs: Sequence[bytes]
    registered_proof: int = 0
    miner_id: int = 0
    partition_index: int = 0
    randomness: bytes = b""
    comm_r_old: bytes = b""
    comm_r_new: bytes = b""
    comm_d_new: bytes = b""


_BYTE_FIELDS = ("randomness", "comm_r_old", "comm_r_new", "comm_d_new")


class _Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class _Request(ctypes.Structure):
    """`CRequest` in csrc/filecoin/synthesis/src/lib.rs."""

    _fields_ = (
        ("kind", ctypes.c_uint32),
        ("partition_index", ctypes.c_uint32),
        ("registered_proof", ctypes.c_uint64),
        ("miner_id", ctypes.c_uint64),
        ("vanilla_proofs", ctypes.POINTER(_Bytes)),
        ("vanilla_proof_count", ctypes.c_size_t),
        *((name, _Bytes) for name in _BYTE_FIELDS),
    )


class Job:
    """A vanilla proof that has its circuit's shape. It keeps no reference to the request."""

    def __init__(self, request: Request, subject: str = "the vanilla proof") -> None:
        def span(data: bytes) -> _Bytes:
            return _Bytes(data, len(data))

        spans = [span(each) for each in request.vanilla_proofs]
        struct = _Request(
            request.kind,
            request.partition_index,
            request.registered_proof,
            request.miner_id,
            (_Bytes * (len(spans) + 1))(*spans),  # Never empty, so never NULL.
            len(spans),
            *(span(getattr(request, name)) for name in _BYTE_FIELDS),
        )
        self.subject = subject
        self._handle = self._own("job_read", "job_free", ctypes.byref(struct))
        description = json.loads(library.load().filecoin_job_describe(self._handle))
        self.kind = Kind(request.kind)
        self.sector_size: int = description["sector_size"]
        self.partitions: int = description["partitions"]
        self.params_name: str = description["params_name"]
        self.vk_name: str = description["vk_name"]
        self.production_vk_digest: str | None = description["production_vk_digest"]

    def circuit(self) -> Handle:
        """Records the matrices from Filecoin's own circuit, which can take a minute."""
        recording = self._own("record", "recording_free", self._handle)
        view = recording.view(_abi.Recording)
        return Handle("circuit_create", "circuit_free", view, subject=self.params_name)

    def witness(self, partition: int) -> library.Owned:
        """An `_abi.PackedWitness`. A vanilla proof that does not check is `RejectedError`."""
        return self._own("synthesize", "witness_free", self._handle, partition)

    def _own(self, make: str, free: str, *arguments: object) -> library.Owned:
        fix = "make the vanilla proof again, and check what is sent with it"
        return library.Owned(make, free, *arguments, subject=self.subject, fix=fix)
