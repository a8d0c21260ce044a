"""One artifact as a single file. Unless keys are set, this needs only the standard library.

    file = "buildkit-export " version "\\n" sealed parcel "\\n" gzip(its files, in order of name)

Version 1: first format.
"""

from __future__ import annotations

import gzip
import os
import re
import stat
import zlib
from functools import partial
from hashlib import sha256
from io import BufferedIOBase

from buildkit.base import documents
from buildkit.base.results import Artifact
from buildkit.store import artifacts
from buildkit.store.remote.parcels import Parcel
from buildkit.store.remote.seals import LARGEST_DOCUMENT, Keys, Refused
from buildkit.store.store import Store

VERSION = 1
_MOST_EXPANSION = 1032  # What deflate can do at best.


def _copy(source: BufferedIOBase, destination: BufferedIOBase, size: int) -> str:
    """Copies at most `size` bytes, and returns their digest."""
    seen = sha256()
    while size and (block := source.read(min(size, 1 << 20))):
        seen.update(block)
        destination.write(block)
        size -= len(block)
    return seen.hexdigest()


def write(store: Store, parcel: Parcel, keys: Keys, path: str) -> None:
    """The same artifact and key give the same bytes. A failure leaves an older file whole."""
    folder = artifacts.folder_of(store, parcel.fingerprint)
    temporary = documents.temporary_name(path)
    try:
        with open(temporary, "wb") as file:
            file.write(b"buildkit-export %d\n%s\n" % (VERSION, parcel.sealed(keys)))
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                for name, blob in parcel.files.items():
                    with open(f"{folder}/{name}", "rb") as source:
                        if _copy(source, packed, blob.size) != blob.digest:
                            raise Refused("is damaged")
        os.replace(temporary, path)
    finally:
        documents.discard(temporary)


def read(store: Store, keys: Keys, path: str) -> tuple[Artifact, str]:
    """Adds the file's artifact to the store. Returns it, and its checked signer if it has one."""
    with open(path, "rb") as file:
        first = file.readline(64)
        if first.startswith(b"version https://git-lfs"):
            raise Refused("is a Git LFS pointer, and not the file itself")
        if not (found := re.fullmatch(rb"buildkit-export (\d+)\r?\n", first)):
            raise Refused("was not written by `buildkit export`")
        if int(found[1]) != VERSION:
            raise Refused("comes from a newer buildkit")
        line = file.readline(LARGEST_DOCUMENT).removesuffix(b"\n")
        parcel, signer = Parcel.unsealed(keys, line, None)
        status, size = os.fstat(file.fileno()), sum(blob.size for blob in parcel.files.values())
        if stat.S_ISREG(status.st_mode) and size > _MOST_EXPANSION * status.st_size:
            raise Refused("is cut off")
        return parcel.install(store, partial(_unpack, parcel, file)), signer


def _unpack(parcel: Parcel, file: BufferedIOBase, folder: str) -> None:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            for name, blob in parcel.files.items():
                with open(f"{folder}/{name}", "wb") as destination:
                    _copy(packed, destination, blob.size)
            if packed.read(1):
                raise Refused("holds more than it lists")
    except EOFError:
        raise Refused("is cut off") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Refused("is damaged") from None
