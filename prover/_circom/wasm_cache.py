"""Keeps compiled wasm modules on disk, for their owner alone.

An entry is machine code that we run, so it is used only from a folder that no one else can write,
and only if it matches the SHA-256 that opens it. Any trouble here just costs a compile.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MAX_BYTES = 1 << 30
_DIGEST_BYTES = 32


def folder() -> str:
    caches = os.environ.get("XDG_CACHE_HOME", "")
    caches = caches if os.path.isabs(caches) else os.path.expanduser("~/.cache")
    return os.path.join(caches, "prover", "wasm-v1")


@contextmanager
def _private_folder() -> Iterator[int]:
    """A descriptor, so that the folder that was checked is the folder that is used."""
    os.makedirs(folder(), 0o700, exist_ok=True)
    descriptor = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError
        yield descriptor
    finally:
        os.close(descriptor)


def get(name: str) -> bytes | None:
    with (
        suppress(OSError),
        _private_folder() as inside,
        open(os.open(name, os.O_RDONLY, dir_fd=inside), "rb") as file,
    ):
        digest, compiled = file.read(_DIGEST_BYTES), file.read()
        if hashlib.sha256(compiled).digest() == digest:
            with suppress(OSError):
                os.utime(file.fileno())
            return compiled
    return None


def put(name: str, compiled: bytes | bytearray) -> None:
    """Also removes the entries used longest ago, down to `MAX_BYTES`."""
    draft = f"draft-{os.urandom(8).hex()}"
    with suppress(OSError), _private_folder() as inside:
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=inside), "wb") as file:
                file.writelines([hashlib.sha256(compiled).digest(), compiled])
            os.replace(draft, name, src_dir_fd=inside, dst_dir_fd=inside)
        except OSError:
            os.unlink(draft, dir_fd=inside)
        others = {each: os.stat(each, dir_fd=inside) for each in os.listdir(inside) if each != name}
        size = len(compiled)
        for each in sorted(others, key=lambda each: -others[each].st_mtime_ns):
            size += others[each].st_size
            if size > MAX_BYTES:
                os.unlink(each, dir_fd=inside)
