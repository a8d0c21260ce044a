"""JSON documents, their digests, and writes that are whole or absent.

This module is on every start-up path, where importing `json` (and with it `re`) would cost more
than the work. It calls the C half of that module directly, and falls back on the whole.
"""

from __future__ import annotations

import _thread
import os
import sys
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from hashlib import _Hash as Hash
    from typing import IO, Any

    Document = dict[str, Any]
else:
    Document = dict


_CACHE_VERSION = 2  # Raise it when any cache changes shape.


class _Decoding:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


try:
    _scan = __import__("_json").make_scanner(_Decoding)
except (ImportError, AttributeError, TypeError):
    _scan = None

_plain_sha256: Callable[[], Hash] | None
try:
    _plain_sha256 = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256
except ImportError:
    _plain_sha256 = None
_slow_hashing_left = 400_000  # Bytes: as many as it hashes while OpenSSL would load.


def decode(data: bytes) -> Document:
    """Parses an object. Raises ValueError for anything else."""
    try:
        value, _ = _scan(data.decode(), 0)
    except Exception:
        import json

        try:
            value = json.loads(data)
        except RecursionError:
            raise ValueError("nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def encode(value: object) -> bytes:
    """The one spelling of `value`: ASCII, sorted keys, no spaces."""
    try:
        native = __import__("_json")
        quote = native.encode_basestring_ascii
        write = native.make_encoder(None, None, quote, None, ":", ",", True, False, False)
        return "".join(write(value, 0)).encode()
    except (ImportError, AttributeError, TypeError):
        import json

        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def hasher(size: int) -> Hash:
    """A SHA-256 for about `size` bytes. Python's own is slow, but loading OpenSSL's takes 4 ms."""
    global _slow_hashing_left
    _slow_hashing_left -= size
    if _slow_hashing_left > 0 and _plain_sha256:
        return _plain_sha256()
    from hashlib import sha256

    return sha256()


def digest_bytes(data: bytes) -> str:
    digest = hasher(len(data))
    digest.update(data)
    return digest.hexdigest()


def digest_value(value: object) -> str:
    return digest_bytes(encode(value))


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def saved_text(data: bytes, errors: str) -> str:
    """A file that a person wrote, in any of the Unicode encodings that an editor saves in."""
    import json

    return data.decode(json.detect_encoding(data), errors)


def read(path: str, version: int) -> Document | None:
    """The document at `path`, or None if it is missing, damaged or of another version."""
    try:
        document = decode(read_bytes(path))
    except (OSError, ValueError):
        return None
    return document if document.get("version") == version else None


def temporary_name(path: str) -> str:
    return f"{path}.{os.getpid()}-{_thread.get_native_id()}.tmp"


def discard(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass


def write_bytes(path: str, data: bytes, mode: int = 0o666) -> None:
    """Replaces `path` in one move, making its folder if need be."""
    temporary = temporary_name(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        try:
            descriptor = os.open(temporary, flags, mode)
        except (FileNotFoundError, FileExistsError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            discard(temporary)
            descriptor = os.open(temporary, flags, mode)
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException as error:
        discard(temporary)
        if isinstance(error, OSError) and not error.filename:
            error.filename = path
        raise


def write(path: str, document: Document) -> None:
    write_bytes(path, encode(document))


def nameless_file() -> IO[bytes]:
    """For a child's streams."""
    if hasattr(os, "memfd_create"):  # A Python built for an old C library, as conda's is, has none.
        return open(os.memfd_create("buildkit"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _check_line(data: bytes) -> bytes:
    return b"%d %08x\n" % (_CACHE_VERSION, crc32(data))


def read_cache_bytes(path: str) -> bytes:
    """Data that only saves work: empty if it is missing or damaged."""
    try:
        with open(path, "rb", buffering=0) as file:
            check, data = file.read(len(_check_line(b""))), file.readall()
    except OSError:
        return b""
    return data if check == _check_line(data) else b""


def write_cache_bytes(path: str, data: bytes) -> None:
    try:
        write_bytes(path, _check_line(data) + data)
    except OSError:
        return  # A read-only or full disk only costs the next run some time.


def read_cache(path: str) -> Document:
    return decode(read_cache_bytes(path) or b"{}")


def write_cache(path: str, document: Document) -> None:
    write_cache_bytes(path, encode(document))
