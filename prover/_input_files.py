"""Opens users' files, and tells from the first bytes what was given in place of the right one."""

import json
import mmap
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from prover._errors import BadInputError
from prover._native import StrPath, c_path

HEAD_BYTES = 1024
MAX_READ_BYTES = 1 << 30
PASTED = "an argument"  # Stands for JSON that was given in place of a path, since it may be secret.

# A file's real path, inode, size and change time: a replaced file has another version.
Version = tuple[str, int, int, int]

_CONTAINERS = {b"zkey": "a proving key", b"wtns": "a witness", b"r1cs": "a constraint system"}
# A JSON witness in the place of one of these is refused unread, since it may be large.
_NEVER_A_LIST = ("a proving key", "a verification key", "a proof")
# How each kind begins. A pipe that begins otherwise is refused, since it may never end.
_OPENINGS = {
    "a circuit's inputs": r'\{\s*["}]|\[',
    "a witness": r'wtns|\x01\0{31}|\[\s*["0-9\]]|\{\s*["}]',
    "a verification key": r'\{\s*["}]',
    "a proof": r'[\[{]\s*["{}\]]|[^\0-\x7f]',
    "the public values": r'\[\s*["0-9\[\]]|null|\{\s*["}]',
    "a witness generator": r"\0asm",
    "PEM": r"(?s).*-----BEGIN|#",
}


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = os.fsdecode(path)
        if re.match(r'\s*(\{\s*["\']|\[.*,)', name, re.DOTALL):
            cause = "it is JSON text, where a file's name is wanted"
            raise BadInputError(PASTED, cause, "put it in a file, or pipe it in") from None
        cause = f"it cannot be read: {error.strerror}"
        raise BadInputError(name[:4096], cause, "check the path") from None


def version(path: StrPath) -> Version:
    with reading(path):
        status = os.stat(c_path(path))
    return os.fsdecode(os.path.realpath(path)), status.st_ino, status.st_size, status.st_ctime_ns


def versions(*paths: StrPath | None) -> tuple[Version, ...]:
    """Changes whenever one of these files does; empty if one cannot be read."""
    try:
        return tuple(version(path) for path in paths if path is not None)
    except BadInputError:
        return ()


def peek(path: StrPath) -> bytes | None:
    """A file's first bytes; None for a pipe or a device, which can be read only once."""
    with reading(path):
        mode = os.stat(c_path(path)).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return None
        with open(path, "rb") as file:
            return file.read(HEAD_BYTES)


def check(path: StrPath, wanted: str) -> None:
    """Refuses a file whose first bytes show that it is not what is wanted."""
    if (head := peek(path)) is not None:
        _refuse_known_mistakes(head, os.fspath(path), wanted)


def read(path: StrPath, wanted: str) -> bytes:
    """A whole file, unless its first bytes or its size show that it cannot be what is wanted."""
    subject = os.fspath(path)
    with reading(path), open(c_path(path), "rb") as file:
        chunks = [file.read(HEAD_BYTES)]
        _refuse_known_mistakes(chunks[0], subject, wanted)
        if len(chunks[0]) < HEAD_BYTES:
            return chunks[0]
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            _refuse_wrong_opening(chunks[0], subject, wanted)
        size, total = status.st_size, HEAD_BYTES
        while max(size, total) <= MAX_READ_BYTES:
            chunks.append(file.read(min(size or MAX_READ_BYTES, 1 << 20)))
            total += len(chunks[-1])
            if not chunks[-1]:
                return b"".join(chunks)
    cause = f"it is over {MAX_READ_BYTES >> 30} GiB, the limit for JSON and for pipes"
    raise BadInputError(subject, cause, "check the order of the arguments, or use a binary file")


def mapped(path: StrPath, wanted: str) -> mmap.mmap:
    with reading(path), open(path, "rb") as file:
        _refuse_known_mistakes(file.read(HEAD_BYTES), os.fspath(path), wanted)
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def container_kind(head: bytes) -> str | None:
    return _CONTAINERS.get(head[:4])


def as_text(data: bytes, errors: str = "strict") -> str:
    """Decodes as `json.loads` does."""
    return data.decode(json.detect_encoding(data), errors)


def _opening_text(head: bytes) -> str:
    return as_text(head, "replace").lstrip()


def is_json(head: bytes) -> bool:
    """Whether to parse it as JSON. Any plain text is, for the sake of the parser's message.

    A bellman key can open with any byte, so a bracket alone is not enough.
    """
    text = _opening_text(head[:HEAD_BYTES])
    return re.match(r'[\[{]\s*["\[\]{}0-9-]|[ -~\t\r\n]+\Z', text) is not None


def _refuse_wrong_opening(head: bytes, subject: str, wanted: str) -> None:
    opening = _OPENINGS.get(wanted, "")
    if not any(re.match(opening, text) for text in (head.decode("latin-1"), _opening_text(head))):
        cause = f"it does not begin as {wanted} would"
        raise BadInputError(
            subject, cause, "check what is piped in, and the order of the arguments"
        )


def _refuse_known_mistakes(head: bytes, subject: str, wanted: str) -> None:
    kind, text = container_kind(head), _opening_text(head).lower()
    if kind and kind != wanted:
        cause, fix = f"it is {kind}, not {wanted}", "check the order of the arguments"
    elif wanted in _NEVER_A_LIST and re.match(r'\[\s*"?[0-9]', text):
        cause, fix = f"it is a list of values, not {wanted}", "check the order of the arguments"
    elif text.startswith("version https://git-lfs"):
        cause, fix = "it is a Git LFS pointer, not the file itself", "run `git lfs pull`"
    elif text.startswith(("<!doctype html", "<html")):
        cause, fix = f"it is a web page, not {wanted}", "download the raw file"
    elif head.startswith((b"\x1f\x8b", b"PK\3\4", b"\x28\xb5\x2f\xfd")):
        cause, fix = f"it is compressed, not {wanted}", "unpack it first"
    elif not head:
        cause, fix = "it is empty", "make or download it again"
    else:
        return
    raise BadInputError(subject, cause, fix)
