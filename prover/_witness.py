"""Hands a witness, in whatever form it comes, to the C call that takes that form."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from prover import _abi, _arrays, _assignment, _curves, _input_files, _json_input
from prover._errors import BadInputError
from prover._native import Handle, c_path, call

_WANTED = "a witness"
UNNAMED = ("the witness", "the inputs")  # The subjects of errors about values that are in no file.


@dataclass(frozen=True)
class _Parsed:
    """A JSON witness file, already packed into scalars."""

    name: str
    scalars: _arrays.Borrowed


@dataclass(frozen=True)
class Made:
    """A generator's witness."""

    name: str  # Of its inputs.
    wtns: memoryview = field(repr=False)
    generator: str
    ms: float


def timed(timings: Mapping[str, float], witness_ms: float | None) -> dict[str, float]:
    """A proof's timings, with the time that its witness took."""
    if witness_ms is None:
        return dict(timings)
    return {"witness": witness_ms, **timings, "total": timings["total"] + witness_ms}


def name_of(witness: Any) -> str:
    if isinstance(witness, _Parsed | Made):
        return witness.name
    return os.fspath(witness) if isinstance(witness, str | os.PathLike) else "the witness"


def vetted(key: str, witnesses: Sequence[Any]) -> list[Any]:
    """Refuses files that do not fit the key, so that they do not cost its load.

    The first is read whole. Of the others, which may be many, only headers are.
    """
    ready = list(witnesses)
    if not _is_binary_file(key):
        return ready
    for index, witness in enumerate(witnesses):
        subject = name_of(witness)
        if _is_binary_file(witness):
            call("witness_fits", c_path(key), c_path(witness), index == 0, subject=subject)
        elif index == 0 and isinstance(witness, str) and _input_files.peek(witness) is not None:
            ready[0] = parsed = _Parsed(subject, _in_memory(witness, subject))
            values = parsed.scalars.elements(_abi.SCALAR_BYTES, subject)
            call("values_fit", c_path(key), values, subject=subject)
    return ready


def start(key: Handle, wires: int, witness: Any, blinding: _abi.TestBlinding | None) -> Handle:
    subject = name_of(witness)

    def begin(function: str, *arguments: object) -> Handle:
        return Handle(function, "job_free", key, *arguments, blinding, subject=subject)

    if isinstance(witness, _assignment.Assignment):
        held = _assignment.borrow(witness)
        return begin("start_assignment", _assignment.to_struct(held))
    if isinstance(witness, Made):
        memory = _in_memory(witness, subject)
        try:
            return begin("start_wtns", memory.address, memory.size)
        except BadInputError as error:
            if error.subject not in (subject, *UNNAMED):
                raise
            fix = "use a generator and a key from the same run of circom"
            raise BadInputError(witness.generator, error.cause, fix) from None
    if _is_binary_file(witness):
        return begin("start_wtns_file", c_path(witness))
    memory = _in_memory(witness, subject)
    if _input_files.container_kind(_head(memory)):
        return begin("start_wtns", memory.address, memory.size)
    # The key's count of wires tells a flat array of small values from one of limbs.
    if memory.shape == (wires,) and memory.item_bytes <= 8 and hasattr(witness, "tolist"):
        memory = _in_memory(witness.tolist(), subject)
    elif len(memory.shape) == 1 and memory.size == wires * _abi.SCALAR_BYTES:
        memory = replace(memory, shape=(memory.size,), item_bytes=1)
    return begin("start", memory.elements(_abi.SCALAR_BYTES, subject))


def host_parts(witness: Any) -> dict[str, _arrays.Borrowed]:
    """What another process needs: an assignment's arrays, or a `witness` of .wtns or scalars."""
    if isinstance(witness, _assignment.Assignment):
        return _assignment.borrow(witness)
    subject = name_of(witness)
    if _is_binary_file(witness):
        witness = _input_files.mapped(witness, _WANTED)
    return {"witness": _arrays.borrow_on_host(_in_memory(witness, subject), subject)}


def from_parts(parts: Mapping[str, memoryview]) -> Any:
    """The other end of `host_parts`."""
    if "witness" not in parts:
        return _assignment.Assignment(**parts)
    witness = parts["witness"]
    if _input_files.container_kind(bytes(witness[:4])):
        return witness
    count, left_over = divmod(len(witness), _abi.SCALAR_BYTES)
    if left_over or not count:
        cause = "it is neither a .wtns file nor scalars of 32 bytes"
        raise BadInputError("the witness", cause, "check the file")
    return witness.cast("B", (count, _abi.SCALAR_BYTES))


def _is_binary_file(given: Any) -> bool:
    head = _input_files.peek(given) if isinstance(given, str | os.PathLike) else None
    return head is not None and not _input_files.is_json(head)


def _head(memory: _arrays.Borrowed) -> bytes:
    """Bare scalars open with the constant one, so no file's bytes can be mistaken for them."""
    may_be_file = memory.device is None and memory.shape == (memory.size,)
    return bytes(memory.view()[: _input_files.HEAD_BYTES]) if may_be_file else b""


def _in_memory(witness: Any, subject: str) -> _arrays.Borrowed:
    if isinstance(witness, _Parsed):
        return witness.scalars
    if isinstance(witness, Made):
        return _arrays.borrow(witness.wtns, subject)
    if isinstance(witness, str | os.PathLike):
        witness = _input_files.read(witness, _WANTED)
        if _input_files.is_json(witness):  # Here, where its bytes can be let go at once.
            witness = _json_input.parse(witness, subject)
    if _arrays.is_array(witness):
        memory = _arrays.borrow(witness, subject)
        if not _input_files.is_json(_head(memory)):
            return memory
        witness = _json_input.parse(bytes(memory.view()), subject)
    return _arrays.borrow(_pack_values(witness, subject), subject)


def _pack_values(values: Any, subject: str) -> bytes:
    if (
        isinstance(values, Mapping)
        and _json_input.describe(dict(values)) == "an object of named inputs"
    ):
        raise BadInputError(
            subject,
            "it holds a circuit's named inputs, not the value of every wire",
            "name circom's witness program: --generator circuit.wasm, or generator= in Python",
        )
    return _curves.pack(_json_input.numbers(values, subject, _WANTED))
