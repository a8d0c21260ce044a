"""The work tree, and our notes on what is in it.

A receipt says what a step read and what it left. While both are unchanged the step is up to date.
The notes are deleted before anything runs and written back afterwards, so a tree that a killed
build left behind has none, and is emptied.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypedDict

from buildkit import documents
from buildkit.drivers.cmake.graph import Graph
from buildkit.errors import UsageError
from buildkit.inputs.facts import Facts

_OURS = ".buildkit-state"


class Receipt(TypedDict):
    kind: str
    source: str
    output: str
    command: str
    sources: Facts
    system: str  # A table in the store.
    outputs: dict[str, str]
    stamp: str
    entry: str
    stdout: str
    stderr: str


class Configuration(TypedDict):
    receipt: Receipt
    graph: Graph
    targets: dict[str, str]  # Each target's binary, relative to the tree; "" if it has none.
    toolchain: dict[str, str]
    nvcc: str
    archs: list[str]
    why_archs: str


class WorkTree:
    def __init__(self, path: str) -> None:
        self.path = path
        self.log = f"{path}/{_OURS}/build.log"
        self._notes = f"{path}/{_OURS}/notes"
        self.configuration: Configuration | None = None
        self.receipts: dict[str, Receipt] = {}  # By the first output of their edge.

    @contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[int]:
        """Yields the locked descriptor. The kernel drops the lock when its holders are gone."""
        self._claim()
        descriptor = os.open(f"{self.path}/{_OURS}/owner", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            os.close(descriptor)

    def _claim(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        names = os.listdir(self.path)
        parent = os.path.dirname(self.path)
        is_usual = os.path.basename(parent) == ".buildkit"
        if names and _OURS not in names and not is_usual:
            raise UsageError(
                f"cannot use {self.path} as a work tree",
                "it holds files that buildkit did not put there, and a work tree gets emptied",
                "remove the link in .buildkit/ that leads there, or lead it to an empty folder",
            )
        os.makedirs(f"{self.path}/{_OURS}", exist_ok=True)
        if is_usual and not os.path.exists(f"{parent}/.gitignore"):
            documents.write_bytes(f"{parent}/.gitignore", b"*\n")

    def load(self) -> None:
        notes = documents.read_cache(self._notes)
        if notes.get("path") == self.path:
            self.configuration, self.receipts = notes["configuration"], notes["receipts"]

    def forget(self) -> None:
        documents.discard(self._notes)

    def save(self) -> None:
        if self.configuration is None:
            return
        notes = {"configuration": self.configuration, "receipts": dict(self.receipts)}
        documents.write_cache(self._notes, {**notes, "path": self.path})

    def empty(self) -> None:
        """CMake keeps old answers and old generated files, so it always starts from nothing."""
        self.forget()
        self.configuration, self.receipts = None, {}
        for entry in list(os.scandir(self.path)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            elif entry.name != _OURS:
                shutil.rmtree(entry.path)
