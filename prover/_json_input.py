"""JSON as people save it, and a name for whatever was given in its place."""

import itertools
import json
import mmap
import operator
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prover._errors import BadInputError
from prover._native import StrPath, c_path

HEAD_BYTES = 1024
MAX_JSON_BYTES = 1 << 30
MAX_JSON_DEPTH = 64

_CONTAINERS = {b"zkey": "a proving key", b"wtns": "a witness", b"r1cs": "a constraint system"}
_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)++')
_NUMBER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]{1,256})|([0-9]{1,256})(?:\.0*)?)")


@contextmanager
def _reading(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
        raise BadInputError(os.fspath(path), cause, "check the path") from None


def peek(path: StrPath) -> bytes | None:
    """A file's first bytes; None for a pipe or a device, which can be read only once."""
    with _reading(path):
        mode = os.stat(c_path(path)).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return None
        with open(path, "rb") as file:
            return file.read(HEAD_BYTES)


def read(path: StrPath, wanted: str) -> bytes:
    """A whole file, unless its first bytes or its size show that it cannot be what is wanted."""
    subject = os.fspath(path)
    with _reading(path), open(c_path(path), "rb") as file:
        chunks = [file.read(HEAD_BYTES)]
        _refuse_known_mistakes(chunks[0], subject, wanted)
        size = os.fstat(file.fileno()).st_size
        while max(size, len(chunks) - 1 << 20) <= MAX_JSON_BYTES:
            chunks.append(file.read(1 << 20))
            if not chunks[-1]:
                return b"".join(chunks)
    cause = f"it is over {MAX_JSON_BYTES >> 30} GiB, the limit for JSON and for pipes"
    raise BadInputError(subject, cause, "check the order of the arguments, or use a binary file")


def mapped(path: StrPath, wanted: str) -> mmap.mmap:
    with _reading(path), open(path, "rb") as file:
        _refuse_known_mistakes(file.read(HEAD_BYTES), os.fspath(path), wanted)
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def container_kind(head: bytes) -> str | None:
    return _CONTAINERS.get(head[:4])


def _as_text(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def is_json(head: bytes) -> bool:
    """Whether to parse it as JSON. Any plain text is, for the sake of the parser's message.

    A bellman key can open with any byte, so a bracket alone is not enough.
    """
    text = _as_text(head[:HEAD_BYTES])
    return re.match(r'[\[{]\s*["\[\]{}0-9-]|[ -~\t\r\n]+\Z', text) is not None


def _refuse_known_mistakes(head: bytes, subject: str, wanted: str) -> None:
    kind, text = container_kind(head), _as_text(head).lower()
    if kind and kind != wanted:
        cause, fix = f"it is {kind}, not {wanted}", "check the order of the arguments"
    elif text.startswith("version https://git-lfs"):
        cause, fix = "it is a Git LFS pointer, not the file itself", "run `git lfs pull`"
    elif text.startswith(("<!doctype html", "<html")):
        cause, fix = f"it is a web page, not {wanted}", "download the raw file"
    elif not head:
        cause, fix = "it is empty", "make or download it again"
    else:
        return
    raise BadInputError(subject, cause, fix)


def _is_too_deep(text: str) -> bool:
    """The parser recurses in C, and crashes where a library has raised the recursion limit."""
    brackets = _ALL_BUT_BRACKETS.sub("", text)
    depths = itertools.accumulate(1 if each in "[{" else -1 for each in brackets)
    return any(depth > MAX_JSON_DEPTH for depth in depths)


def parse(data: bytes, subject: str) -> Any:
    """Numbers stay text until `number` reads them, so that none is rounded on the way."""
    try:
        text = data.decode(json.detect_encoding(data))
        if not _is_too_deep(text):
            return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
        cause = f"its JSON is nested more than {MAX_JSON_DEPTH} deep"
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    except UnicodeDecodeError:
        cause = "it is not JSON text"
    raise BadInputError(subject, cause, "check that the file is whole, and the right one")


def load(path: StrPath, wanted: str) -> Any:
    return parse(read(path, wanted), os.fspath(path))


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
    return [number(value, subject, f"value {index}") for index, value in enumerate(values)]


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
