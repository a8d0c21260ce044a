"""Moves stale outputs aside, or gives them an old date, so that a build tool makes them again.

Whatever the tool did not make again is put back afterwards."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Container
from contextlib import suppress

from buildkit.base import documents
from buildkit.project.foreign_files import names_in, touched
from buildkit.store.locks import locked
from buildkit.store.projects import Project

_LONG_AGO = 1_000_000_000  # One second after the epoch: Ninja takes zero to mean "missing".


def _aside(folder: str, path: str) -> str:
    return f"{folder}/{documents.digest_value(path)[:24]}"


def recover(project: Project) -> None:
    """Puts back what runs that were killed had taken away."""
    for name in names_in(project.folder):
        if not name.startswith("held-"):
            continue
        with locked(project.store, folder := f"{project.folder}/{name}", wait=False) as is_over:
            if is_over:
                left = Withdrawals(folder, ())
                with suppress(FileNotFoundError):
                    paths = os.fsdecode(documents.read_bytes(left.listing)).split("\0")
                    left.held = {p: a for p in paths if os.path.lexists(a := _aside(folder, p))}
                left.put_back()


class Withdrawals:
    """`folder`, whose lock the caller holds, keeps the files. Emptied `made_folders` go too."""

    def __init__(self, folder: str, made_folders: Container[str]) -> None:
        self._folder, self._made_folders = folder, made_folders
        self.listing = f"{folder}/paths"  # Of all that were withdrawn, each ended by a NUL.
        self.held: dict[str, str] = {}
        self.aged: dict[str, int] = {}
        self._cleared: list[str] = []
        self._nudged: dict[object, int] = {}  # With the ctime that we gave it.

    def __contains__(self, path: object) -> bool:
        is_nudged = path in self._nudged and self._nudged[path] == touched(str(path))
        return path in self.held or path in self.aged or is_nudged

    def nudge(self, path: str) -> None:
        """Changes nothing but its ctime, and that for good."""
        with suppress(OSError):
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode))
            self._nudged[path] = touched(path)

    def hold(self, path: str) -> None:
        if path in self.held or not os.path.lexists(path):
            return
        self._restore_date(path)
        self._list(path)
        try:
            shutil.move(path, aside := _aside(self._folder, path))
            self.held[path] = aside
        except OSError:
            self.age(path)

    def _list(self, path: str) -> None:
        os.makedirs(self._folder, exist_ok=True)
        with open(self.listing, "ab") as file:
            file.write(os.fsencode(path) + b"\0")

    def clear_folders(self) -> None:
        """A generator may refuse a folder that is there."""
        for folder in {os.path.dirname(path) for path in self.held}:
            with suppress(OSError):
                while folder in self._made_folders and folder != os.getcwd():
                    os.rmdir(folder)
                    folder = os.path.dirname(folder)

    def clear_folder(self, folder: str) -> None:
        """If it is empty. It comes back if its files do."""
        with suppress(OSError):
            os.rmdir(folder)
            self._cleared.append(folder)

    def age(self, path: str) -> None:
        with suppress(OSError):
            date = os.lstat(path).st_mtime_ns
            if path not in self and not os.path.islink(path) and date > _LONG_AGO:
                os.utime(path, ns=(_LONG_AGO, _LONG_AGO))
                self.aged[path] = date
                self._list(path)

    def _restore_date(self, path: str) -> None:
        with suppress(OSError):
            if path in self.aged and os.stat(path).st_mtime_ns == _LONG_AGO:
                os.utime(path, ns=(self.aged[path], self.aged[path]))

    def put_back(self) -> list[str]:
        """Returns the held files that nothing made again."""
        missing = [path for path in self.held if not os.path.lexists(path)]
        for path in missing:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.move(self.held[path], path)
        for folder in reversed(self._cleared) if missing else ():
            with suppress(OSError):
                os.mkdir(folder)
        for path in self.aged:
            self._restore_date(path)
        shutil.rmtree(self._folder, ignore_errors=True)
        return missing
