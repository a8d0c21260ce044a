"""A proof, and the files that hold proofs: snarkjs's JSON and bellman's 192 bytes each."""

import ctypes
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from prover import _abi, _curves, _input_files, _json_input, _native
from prover._curves import G1, G2
from prover._errors import BadInputError, RejectedError
from prover._native import StrPath

_POINTS = {"pi_a": 1, "pi_b": 2, "pi_c": 1}
_SIZE = _abi.COMPRESSED_PROOF_BYTES


@dataclass(frozen=True)
class Proof:
    """Three points: (x, y), or None at infinity. In `b` each coordinate is (c0, c1)."""

    a: G1
    b: G2
    c: G1
    curve: str | None  # None if the file did not say, as rapidsnark's does not.
    public: tuple[int, ...] = ()
    timings: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)  # In ms.

    @staticmethod
    def load(proof: StrPath, public: StrPath) -> "Proof":
        """Reads a file of one proof, in either format, with its public values."""
        proofs = Proof.load_all(proof, public)
        if len(proofs) != 1:
            cause = f"it holds {len(proofs)} proofs"
            raise BadInputError(os.fspath(proof), cause, "use Proof.load_all")
        return proofs[0]

    @staticmethod
    def load_all(proofs: StrPath, public: StrPath) -> "list[Proof]":
        """Reads one or more proofs. `public` holds a list for each, or those lists joined."""
        found = _read_proofs(proofs)
        statements = _read_public(public, len(found))
        return [replace(p, public=tuple(s)) for p, s in zip(found, statements, strict=True)]

    @staticmethod
    def from_json(document: Mapping[str, Any]) -> "Proof":
        """From the parsed contents of snarkjs's proof.json."""
        return _from_json(document, "the proof")

    @staticmethod
    def from_bytes(data: bytes) -> "Proof":
        """From bellman's 192 bytes."""
        return _from_bytes(bytes(data), "the proof")

    def to_json(self) -> dict[str, Any]:
        """The contents of snarkjs's proof.json."""
        document: dict[str, Any] = {
            name: _curves.point_to_json(point, group)
            for (name, group), point in zip(_POINTS.items(), (self.a, self.b, self.c), strict=True)
        }
        document["protocol"] = "groth16"
        if self.curve:
            document["curve"] = _curves.named(self.curve).snarkjs_name
        return document

    def to_bytes(self) -> bytes:
        """bellman's 192 bytes. Filecoin joins those of its partitions end to end."""
        if self.curve and _curves.named(self.curve) is not _curves.BLS12_381:
            cause = f"it is on {self.curve}, and the 192-byte form is for bls12-381"
            raise BadInputError("the proof", cause, "use to_json()")
        data = ctypes.create_string_buffer(_SIZE)
        _native.call("proof_compress", to_struct(self), data, subject="the proof")
        return data.raw

    def calldata(self) -> str:
        """The arguments of a snarkjs Solidity verifier's `verifyProof`."""

        def words(values: Any, separator: str = ", ") -> str:
            return "[" + separator.join(f'"0x{int(value):064x}"' for value in values) + "]"

        a, b, c = (self.to_json()[name][:2] for name in _POINTS)
        b_words = ",".join(words(reversed(coordinate)) for coordinate in b)
        return f"{words(a)},[{b_words}],{words(c)},{words(self.public, ',')}"


def to_struct(proof: Proof) -> _abi.Proof:
    points = zip((proof.a, proof.b, proof.c), _POINTS.values(), strict=True)
    return _abi.Proof.from_buffer_copy(b"".join(_curves.point_to_bytes(*each) for each in points))


def from_struct(raw: _abi.Proof, curve: str) -> Proof:
    a, b, c = (_curves.point_from_bytes(bytes(point)) for point in (raw.a, raw.b, raw.c))
    return Proof(a, b, c, curve)


def _from_json(document: Any, subject: str) -> Proof:
    document = _json_input.groth16_object(document, subject, "a proof")
    a, b, c = (
        _curves.point_from_json(document.get(name), group, subject, name, RejectedError)
        for name, group in _POINTS.items()
    )
    curve = document.get("curve")
    return Proof(a, b, c, None if curve is None else _curves.named(curve, subject).name)


def _from_bytes(data: bytes, subject: str) -> Proof:
    if len(data) != _SIZE:
        raise BadInputError(subject, f"it has {len(data)} bytes, not {_SIZE}", "give one proof")
    raw = _abi.Proof()
    _native.call("proof_decompress", data, raw, subject=subject)
    return from_struct(raw, _curves.BLS12_381.name)


def _read_proofs(path: StrPath) -> list[Proof]:
    subject = os.fspath(path)
    data = _input_files.read(path, "a proof")
    if _input_files.is_json(data):
        document = _json_input.parse(data, subject)
        several = isinstance(document, list) and document and isinstance(document[0], dict)
        return [_from_json(each, subject) for each in (document if several else [document])]
    if len(data) % _SIZE:
        raise BadInputError(
            subject,
            f"it is not JSON, and its {len(data)} bytes are no multiple of a proof's {_SIZE}",
            "check that the file is whole, and the order of the arguments",
        )
    return [_from_bytes(data[at : at + _SIZE], subject) for at in range(0, len(data), _SIZE)]


def _read_public(path: StrPath, proofs: int) -> list[list[int]]:
    subject, wanted = os.fspath(path), "the public values"
    document = _json_input.load(path, wanted)
    if document is None:  # What rapidsnark once wrote for no values.
        document = []
    if isinstance(document, list) and document and all(isinstance(v, list) for v in document):
        if len(document) == proofs:
            return [_json_input.numbers(each, subject, wanted) for each in document]
        cause = f"it has {len(document)} lists of values for {proofs} proofs"
    else:
        values = _json_input.numbers(document, subject, wanted)
        each, left_over = divmod(len(values), proofs)
        if not left_over:
            return [values[index * each : (index + 1) * each] for index in range(proofs)]
        cause = f"its {len(values)} values do not divide among {proofs} proofs"
    raise BadInputError(subject, cause, "give one list of values for each proof")
