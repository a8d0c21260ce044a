"""JSON as people save it, with its numbers read exactly."""

import itertools
import json
import operator
import os
import re
from typing import Any

from prover import _input_files
from prover._errors import BadInputError
from prover._native import StrPath

MAX_JSON_DEPTH = 64

_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)++')
_NUMBER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]{1,256})|([0-9]{1,256})(?:\.0*)?)")
# What often stands where the parser stops.
_SLIPS = {
    "a NUL byte": re.compile(r"\0"),
    "a comment": re.compile(r"//|/\*|#"),
    "a Markdown fence": re.compile("```"),
    "a single quote, where JSON has double ones": re.compile("'"),
    "a curly quote": re.compile("[\u201c\u201d]"),
    "the n of a JavaScript BigInt": re.compile(r"(?<=[0-9])n"),
}


def _is_too_deep(text: str) -> bool:
    """The parser recurses in C, and crashes where a library has raised the recursion limit."""
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:
        return False
    brackets = _ALL_BUT_BRACKETS.sub("", text)
    depths = itertools.accumulate(1 if each in "[{" else -1 for each in brackets)
    return any(depth > MAX_JSON_DEPTH for depth in depths)


def _slip(error: json.JSONDecodeError) -> str:
    text, at = error.doc, error.pos
    if text.startswith(("]", "}"), at) and text[:at].rstrip().endswith(","):
        return "Illegal trailing comma"  # As Python 3.13 words it.
    return next((name for name, mark in _SLIPS.items() if mark.match(text, at)), error.msg)


def parse(data: bytes, subject: str) -> Any:
    """Numbers stay text until `number` reads them, so that none is rounded on the way."""
    try:
        text = _input_files.as_text(data).rstrip("\0 \t\r\n")  # rapidsnark pads.
        if not _is_too_deep(text):
            return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
        cause = f"its JSON is nested more than {MAX_JSON_DEPTH} deep"
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {_slip(error)} (line {error.lineno}, column {error.colno})"
    except UnicodeDecodeError:
        cause = "it is not JSON text"
    raise BadInputError(subject, cause, "check that the file is whole, and the right one")


def load(path: StrPath, wanted: str) -> Any:
    return parse(_input_files.read(path, wanted), os.fspath(path))


def number(value: Any, subject: str, name: str, *, signed: bool = False) -> int:
    """An integer, or one in decimal or hex text. The value is not shown: it may be a secret."""
    result = None
    if isinstance(value, str):
        if match := _NUMBER.fullmatch(value.strip()):
            result = int(match[1] + (match[2] or match[3]), 16 if match[2] else 10)
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        result = operator.index(value)
    if result is None or (result < 0 and not signed):
        raise BadInputError(
            subject,
            f"{name} is not a field element",
            "write a whole number from 0 up, in decimal or 0x hex, with no exponent",
        )
    return result


def numbers(values: Any, subject: str, wanted: str) -> list[int]:
    if isinstance(values, dict | str | bytes) or not hasattr(values, "__iter__"):
        raise BadInputError(
            subject,
            f"it is {describe(values)}, not {wanted} (a list of numbers)",
            "check the order of the arguments",
        )
    return [
        int(value) if is_plain_decimal(value) else number(value, subject, f"value {index}")
        for index, value in enumerate(values)
    ]


def is_plain_decimal(value: Any) -> bool:
    """Nearly every value of a witness, which can so do without the pattern."""
    return isinstance(value, str) and len(value) <= 256 and value.isascii() and value.isdigit()


def describe(value: Any) -> str:
    """What a parsed document seems to be, for a message about swapped arguments."""
    if isinstance(value, list):
        return "a list of values"
    if not isinstance(value, dict):
        return "a single value"
    if "pi_a" in value:
        return "a proof"
    return "a verification key" if "vk_alpha_1" in value else "an object of named inputs"


def groth16_object(value: Any, subject: str, wanted: str) -> dict[str, Any]:
    """A snarkjs proof or verification key, told from the other and from PLONK's."""
    if isinstance(value, dict) and str(value.get("protocol", "groth16")).lower() != "groth16":
        cause = f"its protocol is {value['protocol']!r:.40}, not groth16"
        raise BadInputError(subject, cause, "make it with `snarkjs groth16`")
    if not isinstance(value, dict) or describe(value) != wanted:
        cause = f"it is {describe(value)}, not {wanted}"
        raise BadInputError(subject, cause, "check the order of the arguments")
    return value
