"""Keeps the most recently used keys loaded, within a memory budget."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from prover._errors import OutOfMemoryError
from prover._input_files import Version, version, versions
from prover._native import StrPath, bounded
from prover._proving_key import ProvingKey


@dataclass
class _Resident:
    key: ProvingKey
    size: int
    users: list[int] = field(default_factory=list)  # A thread's id for each open `use`.


class KeyManager:
    """`budget` is in bytes: device memory on CUDA, the keys' files on the CPU."""

    def __init__(
        self,
        budget: int,
        *,
        backend: str = "auto",
        device: int = 0,
        expected_proofs: int | None = None,
    ) -> None:
        self._budget = bounded("budget", budget, 1, bits=64)
        self._backend, self._device, self._expected_proofs = backend, device, expected_proofs
        self._residents: dict[tuple[Version, ...], _Resident] = {}  # Least recently used first.
        self._changed = threading.Condition()
        self._loading = False  # One load at a time, so that the room made for it stays free.

    @contextmanager
    def use(self, path: StrPath, *, r1cs: StrPath | None = None) -> Iterator[ProvingKey]:
        """Lends a key, loading it if need be. It is never evicted inside the `with` block.

        If keys that other threads are using leave too little room, this waits for them.
        """
        resident = self._acquire(path, r1cs)
        try:
            yield resident.key
        finally:
            with self._changed:
                resident.users.pop(_position(resident.users))
                self._changed.notify_all()
            self._drop_replaced(only=resident)

    def resident(self) -> list[tuple[str, int]]:
        """Each loaded key's path and bytes, the least recently used first."""
        with self._changed:
            return [(each.key.path, each.size) for each in self._residents.values()]

    def _drop_replaced(self, only: _Resident | None = None) -> None:
        """Frees idle keys whose files have changed or gone, since no one can ask for them again."""
        with self._changed:
            idle = [(name, each) for name, each in self._residents.items() if not each.users]
        for name in (name for name, each in idle if only is None or each is only):
            if name != versions(*(each[0] for each in name)):
                with self._changed:
                    if name in self._residents and not self._residents[name].users:
                        self._residents.pop(name).key.close()
                        self._changed.notify_all()

    def _acquire(self, path: StrPath, r1cs: StrPath | None) -> _Resident:
        name = tuple(version(file) for file in (path, r1cs) if file is not None)
        if name not in self._residents:
            self._drop_replaced()
        file_size = name[0][2]
        wanted = min(file_size, self._budget)
        while True:
            with self._changed:
                while name not in self._residents and not self._make_room(wanted, path):
                    self._changed.wait()
                if name in self._residents:
                    return self._lend(name, self._residents.pop(name))
                room, self._loading = self._room(), True
            resident = None
            try:
                resident = self._load(path, r1cs, file_size, room)
            finally:
                with self._changed:
                    self._loading = False
                    self._changed.notify_all()
                    if resident:
                        self._lend(name, resident)
            if resident:
                return resident
            wanted = room + 1  # The file's size was too low a guess: evict one more.

    def _lend(self, name: tuple[Version, ...], resident: _Resident) -> _Resident:
        self._residents[name] = resident
        resident.users.append(threading.get_ident())
        return resident

    def _room(self) -> int:
        return self._budget - sum(each.size for each in self._residents.values())

    def _make_room(self, wanted: int, path: StrPath) -> bool:
        """Evicts idle keys until `wanted` bytes are free; False if that has to wait."""
        if self._loading:
            return False
        idle = [name for name, each in self._residents.items() if not each.users]
        if self._room() + sum(self._residents[name].size for name in idle) < wanted:
            # Waiting while holding a key could be waiting for ever.
            if any(threading.get_ident() in each.users for each in self._residents.values()):
                cause = f"it needs {wanted} bytes, and keys in use leave too few of {self._budget}"
                raise OutOfMemoryError(os.fspath(path), cause, "raise the budget, or nest less")
            return False
        while self._room() < wanted:
            self._residents.pop(idle.pop(0)).key.close()
        return True

    def _load(
        self, path: StrPath, r1cs: StrPath | None, file_size: int, room: int
    ) -> _Resident | None:
        """None if the key should have more room, and evicting others could give it."""
        has_all = room == self._budget
        try:
            key = ProvingKey.load(
                path,
                r1cs=r1cs,
                backend=self._backend,
                device=self._device,
                device_memory=room,
                expected_proofs=self._expected_proofs,
            )
        except OutOfMemoryError:
            if has_all:
                raise
            return None
        info = key.info()
        size = info["device_bytes"] if key.backend == "cuda" else file_size
        if size > self._budget:
            cause = f"it takes {size} bytes and the budget is {self._budget}"
            raise OutOfMemoryError(os.fspath(path), cause, "raise the budget")
        fits = has_all or (size <= room and not info["streamed"])
        return _Resident(key, size) if fits else None


def _position(users: list[int]) -> int:
    """A `with` block inside a generator can end on another thread than it began on."""
    return users.index(threading.get_ident()) if threading.get_ident() in users else 0
