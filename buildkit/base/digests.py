"""Remembers file digests and folder listings, so that unchanged ones are not read twice.

Metadata only ever saves work. Losing all of it changes no result.
"""

from __future__ import annotations

import os
import stat
import time

from buildkit.base import documents

_MOST_IDLE_ARTIFACTS = 200  # Each build adds some, and every verdict reads all that are remembered.
_MOST_PAST_THE_END = 4 << 20  # A stranger's stamp can name an endless file under /proc.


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
        # Most saves add a few digests to thousands, so the latest have a small file of their own.
        self._latest: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._loaded: dict[str, str] = {}  # The signature of each saved file, as it was last read.
        self._listings: dict[str, tuple[str, frozenset[str]]] = {}
        self._used: set[str] = set()
        self._changed = False
        self.catch_up()

    def catch_up(self) -> None:
        """Takes in what other processes have saved."""
        if self._path:
            self._files.update(self._if_new(self._path))
            self._latest.update(self._if_new(f"{self._path}-latest"))
            self._files.update(self._latest)

    def _if_new(self, path: str) -> dict[str, str]:
        try:
            before, self._loaded[path] = self._loaded.get(path), signature(os.stat(path))
        except OSError:
            return {}
        return {} if before == self._loaded[path] else documents.read_cache(path)

    def file(self, path: str, status: os.stat_result | None = None) -> str | None:
        """The SHA-256 of a regular file, or None if there is none that can be read.

        A caller that has just taken the file's `status` can save a second look at it.
        """
        try:
            status = status or os.stat(path)
            if known := self.remembered(path, status):
                return known
            return self._hash(path) if stat.S_ISREG(status.st_mode) else None
        except (OSError, ValueError):
            return None

    def remembered(self, path: str, status: os.stat_result) -> str | None:
        known = self._files.get(path)
        self._used.add(path)
        return known[:64] if known and known[64:] == signature(status) else None

    def _hash(self, path: str) -> str | None:
        now = time.time_ns()
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            digest = documents.hasher(status.st_size)
            left = status.st_size + _MOST_PAST_THE_END
            while block := file.read(1 << 18):
                digest.update(block)
                if (left := left - len(block)) < 0:
                    return None
        if is_settled(status, now):
            self._files[path] = self._latest[path] = digest.hexdigest() + signature(status)
            self._changed = True
        return digest.hexdigest()

    def listing(self, folder: str, most_bytes: int | None = None) -> frozenset[str] | None:
        """The names in a folder: empty if it is missing, None if it is unreadable or too large."""
        try:
            now = time.time_ns()
            status = os.stat(folder)
            known = self._listings.get(folder)
            if known and known[0] == signature(status):
                return known[1]
            if most_bytes is not None and status.st_size > most_bytes:
                return None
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
        self._changed = False
        if len(self._latest) * 8 < len(self._files):
            documents.write_cache(f"{self._path}-latest", dict(self._latest))
            return
        files, self._latest = dict(self._files), {}
        idle = [path for path in files if path not in self._used]
        stored = [path for path in idle if "/artifacts/" in path]
        stored.sort(key=lambda path: files[path].rpartition(" ")[2])
        gone = (path for path in idle if not os.access(path, os.F_OK))
        for path in {*gone, *stored[:-_MOST_IDLE_ARTIFACTS]}:
            del files[path]
        documents.write_cache(self._path, files)
        documents.write_cache(f"{self._path}-latest", {})
