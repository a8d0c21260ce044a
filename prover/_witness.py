"""Hands a witness, in whatever form it comes, to the C call that takes that form."""

import ctypes
import os
from typing import Any

from prover import _abi, _arrays, _assignment, _curves, _json_input
from prover._errors import BadInputError
from prover._native import Handle, c_path

_WANTED = "a witness"


def start(key: Handle, wires: int, witness: Any, blinding: _abi.TestBlinding | None) -> Handle:
    is_path = isinstance(witness, str | os.PathLike)
    subject = os.fspath(witness) if is_path else "the witness"

    def begin(function: str, *arguments: object) -> Handle:
        return Handle(function, "job_free", key, *arguments, blinding, subject=subject)

    if isinstance(witness, _assignment.Assignment):
        struct, _held = _assignment.to_struct(witness)
        return begin("start_assignment", struct)
    if is_path:
        head = _json_input.peek(witness)
        if head is not None and not _json_input.is_json(head):
            return begin("start_wtns_file", c_path(witness))
        witness = _json_input.read(witness, _WANTED)
    if not _arrays.is_array(witness):
        witness = _pack_values(witness, subject)

    memory = _arrays.borrow(witness, subject)
    if memory.device is None and memory.item_bytes == 1:
        # Bare scalars open with the constant one, so neither file format can be mistaken for them.
        head = ctypes.string_at(memory.address, min(memory.size, _json_input.HEAD_BYTES))
        if _json_input.container_kind(head):
            return begin("start_wtns", memory.address, memory.size)
        if _json_input.is_json(head):
            document = _json_input.parse(ctypes.string_at(memory.address, memory.size), subject)
            memory = _arrays.borrow(_pack_values(document, subject), subject)
    elif memory.shape == (wires,) and memory.item_bytes <= 8 and hasattr(witness, "tolist"):
        memory = _arrays.borrow(_pack_values(witness.tolist(), subject), subject)
    if memory.size == wires * _abi.SCALAR_BYTES and len(memory.shape) == 1:
        memory = _arrays.Borrowed(memory, memory.address, (memory.size,), 1, memory.device)
    return begin("start", memory.elements(_abi.SCALAR_BYTES, subject))


def _pack_values(values: Any, subject: str) -> bytes:
    if isinstance(values, dict) and _json_input.describe(values) == "an object of named inputs":
        raise BadInputError(
            subject,
            "it holds a circuit's named inputs, not the value of every wire",
            "run circom's witness program on it, as `prover prove --generator` does",
        )
    return _curves.pack(_json_input.numbers(values, subject, _WANTED))
