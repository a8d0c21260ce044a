"""The daemon's blocking side: keys by name, and one proof on one device."""

import json
import os
from typing import Any

from prover import _assignment, _native, _witness
from prover._daemon.protocol import messages
from prover._errors import BadInputError, UnavailableError
from prover._key_manager import KeyManager
from prover._pipeline import LANES_PER_KEY

# A key's real path and its circuit's.
KeyPaths = tuple[str, str | None]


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
        self.lanes = self.managers * LANES_PER_KEY

    def drop_replaced_keys(self) -> None:
        for manager in self.managers:
            manager._drop_replaced()

    def resolve(self, key: Any) -> KeyPaths:
        return self._file(key.path), self._file(key.r1cs) if key.r1cs else None

    def _file(self, encoded: bytes) -> str:
        """One answer for every refusal, so that no client learns which other files exist."""
        name = os.fsdecode(_native.c_path(os.fsdecode(encoded)))
        for folder in self._folders:
            path = os.path.realpath(os.path.join(folder, name))
            if path.startswith(tuple(self._folders)) and os.path.isfile(path):
                return path
        cause = "the daemon has no such file in its key folders"
        raise BadInputError(name[:300], cause, "put it in a folder that `serve --keys` names")

    def preload(self, paths: KeyPaths) -> dict[str, Any]:
        for manager in self.managers:
            with manager.use(paths[0], r1cs=paths[1]) as key:
                info = key.info()
        return info


def read_input(header: Any, payload: memoryview) -> Any:
    """The witness or assignment that a header describes, as views of its payload."""

    def part(span: Any) -> memoryview:
        if span.offset + span.size > len(payload):
            raise BadInputError("the request", "a span ends past the payload", "mend the client")
        return payload[span.offset : span.offset + span.size]

    if header.HasField("assignment"):
        spans = {name: getattr(header.assignment, name) for name in _assignment.FIELDS}
    else:
        spans = {"witness": header.witness}
    return _witness.from_parts({name: part(span) for name, span in spans.items()})


def prove(manager: KeyManager, paths: KeyPaths, witness: Any) -> Any:
    with manager.use(paths[0], r1cs=paths[1]) as key:
        proof, info = key.prove(witness), key.info()
    return messages.Proof(
        json=json.dumps(proof.to_json()),
        compressed=proof.to_bytes() if info["format"] == "bellman" else b"",
        public_values=map(str, proof.public),
        timings_ms=proof.timings,
        key_info_json=json.dumps(info),
    )
