"""The two curves, and their points as Python, the C API and snarkjs write them."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from prover import _abi
from prover._errors import BadInputError, ProverError
from prover._json_input import number

# Affine (x, y), or None for infinity. In G2 each coordinate is (c0, c1).
G1 = tuple[int, int] | None
G2 = tuple[tuple[int, int], tuple[int, int]] | None


@dataclass(frozen=True)
class Curve:
    name: str
    snarkjs_name: str
    code: int
    coordinate_bytes: int
    order: int  # Of its groups: the prime of a circuit's field.


BN254 = Curve(
    "bn254", "bn128", 1, 32, 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001
)
BLS12_381 = Curve(
    "bls12-381",
    "bls12381",
    2,
    48,
    0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001,
)
BY_CODE = {curve.code: curve for curve in (BN254, BLS12_381)}
_BY_SPELLING = {"bn254": BN254, "bn128": BN254, "altbn128": BN254, "bls12381": BLS12_381}

_INFINITY_JSON = {1: [0, 1, 0], 2: [0, 0, 1, 0, 0, 0]}


def named(name: object, subject: str = "curve") -> Curve:
    try:
        return _BY_SPELLING["".join(filter(str.isalnum, str(name).lower()))]
    except KeyError:
        cause = f"there is no curve {name!r:.40}"
        raise BadInputError(subject, cause, "use bn254 (bn128) or bls12-381") from None


def pack(values: Iterable[int], width: int = _abi.SCALAR_BYTES) -> bytes:
    """Little-endian integers. One too wide becomes all ones, which every range check refuses."""
    top, packed = (1 << 8 * width) - 1, io.BytesIO()  # A join would hold every piece at once.
    packed.writelines((v if 0 <= v <= top else top).to_bytes(width, "little") for v in values)
    return packed.getvalue()


def unpack(data: bytes, width: int = _abi.SCALAR_BYTES) -> list[int]:
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def _coordinates(point: Any, group: int) -> list[int]:
    if point is None:
        return [0] * 2 * group
    return list(point) if group == 1 else [*point[0], *point[1]]


def _from_coordinates(flat: list[int]) -> Any:
    return tuple(flat) if len(flat) == 2 else (tuple(flat[:2]), tuple(flat[2:]))


def point_to_bytes(point: G1 | G2, group: int, width: int = _abi.COORDINATE_BYTES) -> bytes:
    flat = _coordinates(point, group)
    if point is not None and not any(flat):
        flat[0] = 1  # (0, 0) must not pass for infinity. (1, 0) is off both curves, as it is.
    return pack(flat, width)


def point_from_bytes(data: bytes, width: int = _abi.COORDINATE_BYTES) -> Any:
    return _from_coordinates(unpack(data, width)) if any(data) else None


def point_to_json(point: G1 | G2, group: int) -> list[Any]:
    affine = [*_coordinates(point, group), 1, 0][: 3 * group]
    text = [str(value) for value in (_INFINITY_JSON[group] if point is None else affine)]
    return text if group == 1 else [text[0:2], text[2:4], text[4:6]]


def point_from_json(
    value: Any, group: int, subject: str, name: str, not_affine: type[ProverError]
) -> Any:
    """Reads [x, y, z], where z is one or left out, or snarkjs's form of infinity."""
    fix = "give the file as snarkjs writes it"
    shaped = isinstance(value, list) and len(value) in (2, 3)
    if shaped and group == 2:
        shaped = all(isinstance(pair, list) and len(pair) == 2 for pair in value)
        value = [part for pair in value for part in pair] if shaped else value
    if not shaped:
        raise BadInputError(subject, f"{name} is missing, or is not a point of G{group}", fix)
    flat = [number(part, subject, name) for part in value]
    if flat == _INFINITY_JSON[group]:
        return None
    if flat[2 * group :] not in ([], [1], [1, 0]):
        raise not_affine(subject, f"{name} is not an affine point: its z is not 1", fix)
    return _from_coordinates(flat[: 2 * group])
