"""Remembers file digests and folder listings, so that unchanged ones are not read twice.

Metadata only ever saves work. Losing all of it changes no result.
"""

from __future__ import annotations

import os
import stat
import time
from hashlib import sha256

from buildkit import documents

_MOST_REMEMBERED = 50_000


def signature(status: os.stat_result) -> str:
    # ctime catches the tools that restore mtime after writing.
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_settled(status: os.stat_result, now_ns: int) -> bool:
    """Whether any write after `now_ns` would have to change the signature."""
    whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0
    return status.st_ctime_ns < now_ns - (2_000_000_000 if whole_seconds else 30_000_000)


class Digests:
    """Safe to share between threads. `path` names the file that keeps it between runs."""

    def __init__(self, path: str | None = None) -> None:
        self._path = path
        self._files: dict[str, str] = documents.read_cache(path) if path else {}
        self._listings: dict[str, tuple[str, frozenset[str]]] = {}
        self._changed = False

    def file(self, path: str) -> str | None:
        """The SHA-256 of a regular file, or None if there is none that can be read."""
        try:
            status = os.stat(path)
            known = self._files.get(path)
            if known and known[64:] == signature(status):
                return known[:64]
            return self._hash(path) if stat.S_ISREG(status.st_mode) else None
        except (OSError, ValueError):
            return None

    def _hash(self, path: str) -> str:
        now = time.time_ns()
        digest = sha256()
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            while block := file.read(1 << 18):
                digest.update(block)
        if is_settled(status, now):
            self._files[path] = digest.hexdigest() + signature(status)
            self._changed = True
        return digest.hexdigest()

    def listing(self, folder: str) -> frozenset[str] | None:
        """The names in a folder: empty if it is missing, None if it cannot be listed."""
        try:
            now = time.time_ns()
            status = os.stat(folder)
            known = self._listings.get(folder)
            if known and known[0] == signature(status):
                return known[1]
            names = frozenset(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return frozenset()
        except (OSError, ValueError):
            return None
        if is_settled(status, now):
            self._listings[folder] = signature(status), names
        return names

    def save(self) -> None:
        if not self._path or not self._changed:
            return
        files = dict(self._files)
        if len(files) > _MOST_REMEMBERED:
            files = {path: known for path, known in files.items() if os.path.exists(path)}
        documents.write_cache(self._path, files)
        self._changed = False
