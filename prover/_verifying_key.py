"""Verification keys, from snarkjs's JSON or from any binary key."""

import ctypes
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from prover import _abi, _curves, _input_files, _json_input, _memory_file, _native, _proof
from prover._errors import BadInputError, RejectedError
from prover._native import Handle, StrPath
from prover._proof import Proof

_WANTED = "a verification key"
_UNNAMED = "the verification key"
_POINTS = {"alpha": 1, "beta": 2, "gamma": 2, "delta": 2}


class VerifyingKey:
    """Made by `load` or `from_json`, or taken from a proving key."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._points = _native.call("vk_get_points", handle).contents
        self.curve: str = _curves.BY_CODE[self._points.curve].name
        self.public_count: int = self._points.ic_count - 1

    @staticmethod
    def load(path: StrPath | bytes) -> "VerifyingKey":
        """Reads verification_key.json, a .zkey, or bellman's .vk or .params: a path, or bytes."""
        if isinstance(path, bytes) and re.match(rb'\s*\{\s*"', path):
            return _from_json(_json_input.parse(path, _UNNAMED), _UNNAMED)
        with _memory_file.as_path(path, _UNNAMED) as file:
            subject, head = os.fsdecode(file), _input_files.peek(file)
            if head is None or _input_files.is_json(head):
                return _from_json(_json_input.load(file, _WANTED), subject)
            return VerifyingKey(Handle("vk_open", "vk_free", _native.c_path(file), subject=subject))

    @staticmethod
    def from_json(document: Mapping[str, Any]) -> "VerifyingKey":
        """From the parsed contents of snarkjs's verification_key.json."""
        return _from_json(document, _UNNAMED)

    def verify(self, proof: Proof, public: Iterable[int | str] | None = None) -> bool:
        """Whether the proof is valid for `public`, by default the values that it carries."""
        try:
            self.check(proof, public)
        except RejectedError:
            return False
        return True

    def check(self, proof: Proof, public: Iterable[int | str] | None = None) -> None:
        """Like `verify`, but raises `RejectedError` with the cause."""
        if proof.curve and _curves.named(proof.curve).name != self.curve:
            cause = f"it is on {proof.curve} and the key is on {self.curve}"
            raise BadInputError("the proof", cause, "use the key that it was made for")
        values = _json_input.numbers(
            proof.public if public is None else public, "public", "the public values"
        )
        arguments = (_curves.pack(values), len(values), _proof.to_struct(proof))
        _native.call("verify", self._handle, *arguments, subject="the proof")

    def _is_forgeable(self) -> bool:
        return bytes(self._points.gamma) == bytes(self._points.delta)

    def to_json(self) -> dict[str, Any]:
        """The contents of snarkjs's verification_key.json."""

        def point(raw: ctypes.Structure, group: int) -> list[Any]:
            return _curves.point_to_json(_curves.point_from_bytes(bytes(raw)), group)

        pairing = ctypes.create_string_buffer(12 * _abi.COORDINATE_BYTES)
        _native.call("vk_alpha_beta", self._handle, pairing)
        terms = [str(term) for term in _curves.unpack(pairing.raw, _abi.COORDINATE_BYTES)]
        pairs = [terms[at : at + 2] for at in range(0, 12, 2)]
        return {
            "protocol": "groth16",
            "curve": _curves.named(self.curve).snarkjs_name,
            "nPublic": self.public_count,
            **{
                f"vk_{name}_{group}": point(getattr(self._points, name), group)
                for name, group in _POINTS.items()
            },
            "vk_alphabeta_12": [pairs[:3], pairs[3:]],
            "IC": [point(raw, 1) for raw in self._points.ic[: self._points.ic_count]],
        }


def from_points(points: _abi.VkPoints, subject: str) -> VerifyingKey:
    return VerifyingKey(Handle("vk_create", "vk_free", points, subject=subject))


def _from_json(document: Any, subject: str) -> VerifyingKey:
    document = _json_input.groth16_object(document, subject, _WANTED)

    def point(value: Any, group: int, name: str) -> Any:
        read = _curves.point_from_json(value, group, subject, name, BadInputError)
        return (_abi.G1, _abi.G2)[group - 1].from_buffer_copy(_curves.point_to_bytes(read, group))

    ic = document.get("IC")
    if not isinstance(ic, list) or not ic:
        raise BadInputError(subject, "IC is missing or empty", "export the key again")
    declared = _json_input.number(document.get("nPublic", len(ic) - 1), subject, "nPublic")
    if declared != len(ic) - 1:
        cause = f"nPublic is {declared}, so IC needs {declared + 1} points, but it has {len(ic)}"
        raise BadInputError(subject, cause, "export the key again")
    points = _abi.VkPoints(_curves.named(document.get("curve"), subject).code, ic_count=len(ic))
    for name, group in _POINTS.items():
        field = f"vk_{name}_{group}"
        setattr(points, name, point(document.get(field), group, field))
    points.ic = (_abi.G1 * len(ic))(*(point(p, 1, f"IC[{i}]") for i, p in enumerate(ic)))
    return from_points(points, subject)
