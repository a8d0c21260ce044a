"""Reads a circuit's named inputs, in every spelling that circom's own programs take.

The values are secrets: no error repeats one.
"""

import decimal
import json
import numbers
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prover import _json_input
from prover._errors import BadInputError
from prover._json_input import is_plain_decimal

WANTED = "a circuit's inputs"

# Each signal's values, flat. A bus's fields are named as in `p[0].x`.
Signals = dict[str, list[int]]

_MAX_DIGITS = 4000
_WITH_BASE = re.compile(r"[+-]?0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_DECIMAL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?([eE][+-]?[0-9]{1,3})?")
_LAST_EXACT_DOUBLE = 2**53


def name_of(inputs: Any) -> str:
    return os.fspath(inputs) if isinstance(inputs, str | os.PathLike) else "the inputs"


def read(inputs: Any) -> Signals:
    """From a mapping, the path of an input.json, or its bytes."""
    subject = name_of(inputs)
    if isinstance(inputs, str | os.PathLike):
        inputs = _json_input.load(inputs, WANTED)
    elif isinstance(inputs, bytes | bytearray | memoryview):
        inputs = _json_input.parse(bytes(inputs), subject)
    elif isinstance(inputs, Mapping):
        inputs = _plain(inputs, subject)
    if not isinstance(inputs, Mapping):
        cause = f"it is {_json_input.describe(inputs)}, not an object of named inputs"
        raise BadInputError(subject, cause, "leave the generator out if this is the witness itself")
    signals: Signals = {}
    for name, values in _signals("", inputs, subject):
        if name in signals:
            raise BadInputError(subject, f"{name:.80} is given twice", "give each input once")
        signals[name] = values
    return signals


def to_json(signals: Signals) -> bytes:
    """An input.json that reads back as these signals."""
    return json.dumps({name: list(map(hex, values)) for name, values in signals.items()}).encode()


def _plain(value: Any, subject: str, depth: int = 0) -> Any:
    """With arrays, tuples and mappings of any type as lists and dicts."""
    if isinstance(value, str | int | bytes | bytearray):
        return value
    if depth > _json_input.MAX_JSON_DEPTH:
        cause = f"it is nested more than {_json_input.MAX_JSON_DEPTH} deep"
        raise BadInputError(subject, cause, "give numbers, lists of them, and buses")
    if isinstance(value, Mapping):
        return {str(name): _plain(each, subject, depth + 1) for name, each in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), subject, depth + 1)
    if isinstance(value, Iterable) and not isinstance(value, set | frozenset):
        return [_plain(each, subject, depth + 1) for each in value]
    return value


def _leaves(value: Any) -> list[Any]:
    leaves = value if isinstance(value, list) else [value]
    if list in map(type, leaves):
        return [leaf for each in leaves for leaf in _leaves(each)]
    return leaves


def _signals(name: str, value: Any, subject: str) -> Iterator[tuple[str, list[int]]]:
    if isinstance(value, dict):
        for field, each in value.items():
            yield from _signals(f"{name}.{field}" if name else field, each, subject)
    elif dict in map(type, leaves := _leaves(value)):
        for index, each in enumerate(value):
            yield from _signals(f"{name}[{index}]", each, subject)
    else:
        values = [int(leaf) if is_plain_decimal(leaf) else _whole_number(leaf) for leaf in leaves]
        if None in values:
            which = f"value {values.index(None)} of " if isinstance(value, list) else ""
            cause = f"{which}input {name!r:.80} is not a field element"
            fix = "write a whole number with all its digits, in decimal or after 0x, 0o or 0b"
            raise BadInputError(subject, cause, fix)
        yield name, values  # type: ignore[misc]


def _whole_number(value: Any) -> int | None:
    if isinstance(value, str):
        return _from_text(value) if len(value) <= _MAX_DIGITS else None
    if hasattr(value, "__index__"):
        return int(value.__index__())
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _LAST_EXACT_DOUBLE else None
    if isinstance(value, decimal.Decimal | numbers.Rational):
        return _from_text(str(value))
    return None


def _from_text(text: str) -> int | None:
    text = text.strip() or "0"  # As both of circom's programs have it.
    if _WITH_BASE.fullmatch(text):
        return int(text, 0)
    if match := _DECIMAL.fullmatch(text):
        exact = decimal.Decimal(text)
        # circom reads an exponent's number as a double. Where that changes it, it was rounded.
        if exact == int(exact) and (not match[1] or float(text) == int(exact)):
            return int(exact)
    return None
