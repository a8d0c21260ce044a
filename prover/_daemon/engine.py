"""The daemon's blocking side: keys by name, and one proof on one device."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prover import _assignment, _input_files, _native, _witness
from prover._circom import generator, symbols
from prover._daemon.protocol import messages
from prover._errors import BadInputError, UnavailableError
from prover._key_manager import KeyManager
from prover._proving_key import ProvingKey

# A key's real path and its circuit's.
KeyPaths = tuple[str, str | None]
_MAX_INPUTS_BYTES = 64 << 20  # Parsed, they take many times as much.


class Engine:
    """One key manager for each device."""

    def __init__(
        self,
        folders: list[str],
        backend: str,
        device: int | None,
        key_memory: int | None,
        expected_proofs: int | None,
    ) -> None:
        for folder in folders:
            if not os.path.isdir(folder):
                raise BadInputError(folder, "it is not a folder", "give --keys the keys' folder")
        self._folders = [os.path.join(os.path.realpath(folder), "") for folder in folders]
        info = _native.info()
        self.backend: str = info["auto"]["backend"] if backend == "auto" else backend
        if self.backend == "cuda":
            devices = [gpu for gpu in info["devices"] if device in (None, gpu["index"])]
            if "cuda" not in info["backends"] or not devices:
                cause = f"there is no such usable GPU ({info['auto']['reason']})"
                raise UnavailableError("the CUDA backend", cause, "see `prover info`")
            share = 0.85
        else:
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            devices, share = [{"index": 0, "name": "CPU", "memory": memory}], 0.5
        self.device_names: list[str] = [each["name"] for each in devices]
        self.managers = [
            KeyManager(
                key_memory or int(each["memory"] * share),
                backend=self.backend,
                device=each["index"],
                expected_proofs=expected_proofs,
            )
            for each in devices
        ]
        self.producers = _native.threads()
        self._described: dict[KeyPaths, tuple[object, dict[str, Any]]] = {}

    def drop_replaced_files(self) -> None:
        generator.drop_replaced()
        for paths in list(self._described):
            if not self.described(paths):
                self._described.pop(paths, None)
        for manager in self.managers:
            manager._drop_replaced()

    def resolve(self, key: Any) -> KeyPaths:
        return self.file(key.path), self.file(key.r1cs) if key.r1cs else None

    def file(self, encoded: bytes) -> str:
        """One answer for every refusal, so that no client learns which other files exist."""
        name = os.fsdecode(_native.c_path(os.fsdecode(encoded)))
        for folder in self._folders:
            path = os.path.realpath(os.path.join(folder, name))
            if path.startswith(tuple(self._folders)) and os.path.isfile(path):
                return path
        cause = "the daemon has no such file in its key folders"
        raise BadInputError(name[:300], cause, "put it in a folder that `serve --keys` names")

    def preload(self, paths: KeyPaths) -> dict[str, Any]:
        return [self.describe(manager, paths) for manager in self.managers][-1]

    def describe(self, manager: KeyManager, paths: KeyPaths) -> dict[str, Any]:
        with self._use(manager, paths) as (_, info):
            return info

    @contextmanager
    def _use(
        self, manager: KeyManager, paths: KeyPaths
    ) -> Iterator[tuple[ProvingKey, dict[str, Any]]]:
        files = _input_files.versions(*paths)
        with manager.use(paths[0], r1cs=paths[1]) as key:
            info = key.info()
            self._described[paths] = files, info
            yield key, info

    def prove(self, manager: KeyManager, paths: KeyPaths, witness: Any) -> Any:
        with self._use(manager, paths) as (key, info):
            proof = key.prove(witness)
        return messages.Proof(
            json=json.dumps(proof.to_json()),
            compressed=proof.to_bytes() if info["format"] == "bellman" else b"",
            public_values=map(str, proof.public),
            timings_ms=proof.timings,
            key_info_json=json.dumps(info),
        )

    def described(self, paths: KeyPaths) -> dict[str, Any] | None:
        """The key's `info()`, if it has been loaded since its files last changed."""
        files, info = self._described.get(paths, (None, None))
        return info if files == _input_files.versions(*paths) else None

    def make_witness(
        self, program: str, key_info: dict[str, Any], inputs: memoryview
    ) -> _witness.Made:
        return generator.Generator(program, key_info, sym=self._sym)(inputs)

    def _sym(self, program: str) -> str | None:
        found = symbols.beside(program)
        return found if found and os.path.realpath(found).startswith(tuple(self._folders)) else None


def read_input(header: Any, payload: memoryview) -> Any:
    """The witness, assignment or inputs that a header describes, as views of its payload."""

    def part(span: Any) -> memoryview:
        if span.offset + span.size > len(payload):
            raise BadInputError("the request", "a span ends past the payload", "mend the client")
        return payload[span.offset : span.offset + span.size]

    if header.HasField("inputs") != bool(header.generator):
        raise BadInputError("the request", "inputs and a generator go together", "mend the client")
    if header.generator:
        if header.inputs.size > _MAX_INPUTS_BYTES:
            cause = f"they take over {_MAX_INPUTS_BYTES >> 20} MiB as JSON, the daemon's limit"
            raise BadInputError("the inputs", cause, "run the generator in the client")
        return part(header.inputs)
    if header.HasField("assignment"):
        spans = {name: getattr(header.assignment, name) for name in _assignment.FIELDS}
    else:
        spans = {"witness": header.witness}
    return _witness.from_parts({name: part(span) for name, span in spans.items()})
