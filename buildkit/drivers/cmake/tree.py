"""The work tree, and our notes on what is in it.

A receipt says what a step read and what it left. While both are unchanged the step is up to date.
The notes are deleted before anything runs and written back afterwards, so a tree that a killed
build left behind has none, and is emptied.

    notes = lines of JSON: {path, names}, the configuration, then a receipt for each name
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import TypedDict, cast

from buildkit.base import documents
from buildkit.base.errors import UsageError
from buildkit.observe.facts import Facts
from buildkit.project.layout import STATE, TREES
from buildkit.tools.ninja_graph import Graph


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


class Receipts(MutableMapping[str, Receipt]):
    """By the first output of their edge.

    Each is parsed when it is first wanted and encoded once, so replace one rather than change it.
    """

    def __init__(self, texts: dict[str, bytes]) -> None:
        self.texts = texts
        self._parsed: dict[str, Receipt] = {}

    def first_with(self, fact: str) -> str | None:
        spelled = documents.encode(fact)
        return next((name for name, text in self.texts.items() if spelled in text), None)

    def __getitem__(self, name: str) -> Receipt:
        if name not in self._parsed:
            self._parsed[name] = cast(Receipt, documents.decode(self.texts[name]))
        return self._parsed[name]

    def __setitem__(self, name: str, receipt: Receipt) -> None:
        self._parsed[name], self.texts[name] = receipt, documents.encode(receipt)

    def __delitem__(self, name: str) -> None:
        del self.texts[name]
        self._parsed.pop(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)


class WorkTree:
    def __init__(self, path: str) -> None:
        self.path = path
        self.log = f"{path}/{STATE}/build.log"
        self._notes = f"{path}/{STATE}/notes"
        self.configuration: Configuration | None = None
        self._configuration_text = b""  # As it was loaded; it lasts until the tree is emptied.
        self.receipts = Receipts({})

    @contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[int]:
        """Yields the locked descriptor. The kernel drops the lock when its holders are gone."""
        self._claim()
        descriptor = os.open(f"{self.path}/{STATE}/owner", os.O_RDWR | os.O_CREAT, 0o666)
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
        is_usual = os.path.basename(parent) == TREES
        if names and STATE not in names and not is_usual:
            raise UsageError(
                f"cannot use {self.path} as a work tree",
                "it holds files that buildkit did not put there, and a work tree gets emptied",
                "remove the link in .buildkit/ that leads there, or lead it to an empty folder",
            )
        os.makedirs(f"{self.path}/{STATE}", exist_ok=True)
        if is_usual and not os.path.exists(f"{parent}/.gitignore"):
            documents.write_bytes(f"{parent}/.gitignore", b"*\n")

    def load(self) -> None:
        first, *texts = documents.read_cache_bytes(self._notes).split(b"\n")
        heading = documents.decode(first) if texts else {}
        if heading.get("path") == self.path:
            self.configuration = cast(Configuration, documents.decode(texts[0]))
            self._configuration_text = texts[0]
            self.receipts = Receipts(dict(zip(heading["names"], texts[1:], strict=True)))

    def forget(self) -> None:
        documents.discard(self._notes)

    def save(self) -> None:
        if self.configuration is None:
            return
        texts = dict(self.receipts.texts)
        heading = documents.encode({"path": self.path, "names": list(texts)})
        configuration = self._configuration_text or documents.encode(self.configuration)
        documents.write_cache_bytes(
            self._notes, b"\n".join([heading, configuration, *texts.values()])
        )

    def empty(self) -> None:
        """CMake keeps old answers and old generated files, so it always starts from nothing."""
        self.forget()
        self.configuration, self._configuration_text, self.receipts = None, b"", Receipts({})
        for entry in list(os.scandir(self.path)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            elif entry.name != STATE:
                shutil.rmtree(entry.path)
