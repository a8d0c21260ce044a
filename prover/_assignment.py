"""A synthesised circuit, as bellperson hands it to its GPU prover."""

import ctypes
from dataclasses import dataclass
from typing import Any

from prover import _abi, _arrays
from prover._errors import BadInputError

FIELDS = ("a", "b", "inputs", "aux", "aux_in_a", "inputs_in_b", "aux_in_b")  # Those that are read.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Assignment:
    """Host arrays, borrowed until `start` returns. Scalars are in Montgomery form.

    In a bitmap, wire i is bit i % 64 of little-endian word i // 64.
    """

    a: Any  # One evaluated scalar a row, with the closing row of each input.
    b: Any
    c: Any = None  # Never read: a satisfied circuit has c = a * b.
    inputs: Any  # The constant one first.
    aux: Any
    aux_in_a: Any
    inputs_in_b: Any
    aux_in_b: Any


def borrow(assignment: Assignment) -> dict[str, _arrays.Borrowed]:
    return {n: _arrays.borrow_on_host(getattr(assignment, n), f"assignment.{n}") for n in FIELDS}


def to_struct(held: dict[str, _arrays.Borrowed]) -> _abi.Assignment:
    def scalars(field: str) -> _abi.Array:
        return held[field].elements(_abi.SCALAR_BYTES, f"assignment.{field}")

    def bitmap(field: str, wires: int) -> _abi.Bitmap:
        words, needed = held[field], (wires + 63) // 64 * 8
        if words.size != needed:
            cause = f"it has {words.size} bytes, and {wires} wires take {needed}"
            raise BadInputError(f"assignment.{field}", cause, "give whole 64-bit words")
        return _abi.Bitmap(words.address, wires)

    a, b, inputs, aux = map(scalars, ("a", "b", "inputs", "aux"))
    if a.count != b.count:
        cause = f"a has {a.count} rows and b has {b.count}"
        raise BadInputError("assignment", cause, "give one scalar a row in each")
    return _abi.Assignment(
        struct_size=ctypes.sizeof(_abi.Assignment),
        aux_in_a=bitmap("aux_in_a", aux.count),
        inputs_in_b=bitmap("inputs_in_b", inputs.count),
        aux_in_b=bitmap("aux_in_b", aux.count),
        a=a.data,
        b=b.data,
        rows=a.count,
        inputs=inputs.data,
        input_count=inputs.count,
        aux=aux.data,
        aux_count=aux.count,
    )
