"""Opens the keys in a folder of Filecoin's parameter files, each with its recorded circuit."""

import hashlib
import os
import threading
import warnings
from dataclasses import dataclass, field
from typing import Any

from prover import _abi, _input_files, _native
from prover._errors import BadInputError, RejectedError
from prover._filecoin.jobs import Job, Kind
from prover._native import Handle
from prover._proving_key import ProvingKey, _binary_key
from prover._verifying_key import VerifyingKey

# Of the wires, those that are neither 0 nor 1.
_DENSE_SHARES = {Kind.POREP: 0.013, Kind.SNAP_DEALS: 0.013}
# A .vk is the head of its .params: three points in each group, a count, and a point an input.
_G1_BYTES, _VK_FIXED_BYTES = 96, 3 * 96 + 3 * 192 + 4


def key_options(job: Job, circuit: Handle, device: int, **options: Any) -> _abi.Options:
    """The caller keeps `circuit` alive until the key is open."""
    result = _native.options(device=device, **options)
    result.circuit, result.dense_share = circuit.address, _DENSE_SHARES.get(job.kind, 1)
    return result


def check_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        fix = "give the folder of the .params files, as FIL_PROOFS_PARAMETER_CACHE does"
        raise BadInputError(folder, "it is not a folder", fix)


@dataclass
class _Entry:
    """One circuit's keys. Its lock is its own, so that a slow load holds up no other kind."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    circuit: Handle | None = None
    version: object = None
    by_device: dict[int, ProvingKey] = field(default_factory=dict)


class Keys:
    """Keys stay open. The library moves them on and off a card as proofs need the room."""

    def __init__(self, folder: str, devices: list[int], **options: Any) -> None:
        check_folder(folder)
        self.folder, self._devices, self._options = os.path.abspath(folder), devices, options
        self._entries: dict[str, _Entry] = {}

    def for_job(self, job: Job) -> dict[int, ProvingKey]:
        """The job's key on each device, loaded again if its files have been replaced."""
        params, vk = (os.path.join(self.folder, name) for name in (job.params_name, job.vk_name))
        entry = self._entries.setdefault(job.params_name, _Entry())
        with entry.lock:
            version = _input_files.versions(params), _input_files.versions(vk)
            if version != entry.version:
                entry.version, entry.by_device = None, {}
            if not version[0]:
                fix = "fetch the parameters for this sector size into that folder"
                raise BadInputError(params, "there is no such file", fix)
            if entry.version is None:
                trusted = VerifyingKey.load(vk) if version[1] else None
                entry.circuit = entry.circuit or job.circuit()
                keys = {
                    each: self._open(job, entry.circuit, params, trusted, each)
                    for each in self._devices
                }
                _warn_unless_production(job, keys[self._devices[0]])
                entry.version, entry.by_device = version, keys
            return entry.by_device

    def _open(
        self, job: Job, circuit: Handle, params: str, trusted: VerifyingKey | None, device: int
    ) -> ProvingKey:
        options = key_options(job, circuit, device, **self._options)
        options.trusted_vk = trusted._handle.address if trusted else None
        try:
            handle = Handle("key_open", "key_free", _binary_key(params), options, subject=params)
        except (BadInputError, RejectedError) as error:
            # The circuit is Filecoin's own, so where the two disagree the file is at fault.
            cause = error.cause if error.subject == params else f"{error.subject}: {error.cause}"
            raise type(error)(params, cause, "fetch this file and its .vk again") from None
        return ProvingKey(handle, params)


def _warn_unless_production(job: Job, key: ProvingKey) -> None:
    """Test keys bear the same names. Filecoin's crates list the digest of each real `.vk`."""
    with _input_files.reading(key.path), open(key.path, "rb") as file:
        vk = file.read(_VK_FIXED_BYTES + _G1_BYTES * (key.info()["public"] + 1))
    if hashlib.blake2b(vk).hexdigest()[:32] != job.production_vk_digest:
        text = f"{key.path} is not the Filecoin network's key: the network will reject its proofs"
        warnings.warn(text, stacklevel=1)
