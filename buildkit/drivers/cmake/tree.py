"""The work tree, and our notes on what is in it.

A receipt says what a step read and what it left. While both are unchanged the step is up to date.
The notes are deleted before anything runs and written back afterwards, so a tree that a killed
build left behind has none, and is emptied.

CMake keeps old answers and old generated files, so it always starts in an empty tree. What was
there is set aside meanwhile, and the outputs of the steps that still exist are moved back.

    notes = lines of JSON: {version, path, names}, the configuration, then a receipt for each name
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from typing import TypedDict, cast

from buildkit.base import documents
from buildkit.base.errors import UsageError
from buildkit.drivers.cmake.comments import Listings
from buildkit.freshness import configured
from buildkit.observe.facts import Facts
from buildkit.project.layout import BUILD, STATE, TREES, is_generated
from buildkit.tools.ninja_graph import Graph

_VERSION = 3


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
    environment: dict[str, str]  # What a preset adds for the steps.
    downloads: list[str]  # The names of the files and folders that were fetched.
    listings: Listings
    remark: str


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
        self._aside = f"{path}/{STATE}/before"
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

    def identity(self) -> str:
        """Lasts until the user deletes the tree."""
        path = f"{self.path}/{STATE}/identity"
        if not os.path.exists(path):
            documents.write_bytes(path, os.urandom(16).hex().encode())
        return documents.digest_bytes(documents.read_bytes(path))

    def _read(self, notes: str) -> tuple[bytes, Receipts]:
        first, *texts = documents.read_cache_bytes(notes).split(b"\n")
        heading = documents.decode(first) if texts else {}
        if (heading.get("version"), heading.get("path")) != (_VERSION, self.path):
            return b"", Receipts({})
        return texts[0], Receipts(dict(zip(heading["names"], texts[1:], strict=True)))

    def load(self) -> None:
        self._configuration_text, self.receipts = self._read(self._notes)
        if self._configuration_text:
            self.configuration = cast(Configuration, documents.decode(self._configuration_text))

    def amend_configuration(self, sources: Facts) -> None:
        """For facts whose change would make no difference to CMake."""
        if self.configuration and sources:
            self.configuration["receipt"]["sources"].update(sources)
            self._configuration_text = b""

    def forget(self) -> None:
        documents.discard(self._notes)
        configured.note_held(self.path, [])

    def save(self, notes: str | None = None) -> None:
        if self.configuration is None:
            return
        texts = dict(self.receipts.texts)
        heading = documents.encode({"version": _VERSION, "path": self.path, "names": list(texts)})
        configuration = self._configuration_text or documents.encode(self.configuration)
        documents.write_cache_bytes(
            notes or self._notes, b"\n".join([heading, configuration, *texts.values()])
        )

    def empty(self, keep_outputs: bool = False) -> None:
        """With `keep_outputs`, they wait for `bring_back`, even through a configure that fails."""
        self.forget()
        entries = [entry for entry in os.scandir(self.path) if entry.name != STATE]
        if self.configuration or not keep_outputs:
            shutil.rmtree(self._aside, ignore_errors=True)
        if self.configuration and keep_outputs:
            self.save(f"{self._aside}/{STATE}")
            os.makedirs(self._aside, exist_ok=True)
            while entries:
                os.rename(entries[-1].path, self.before(entries.pop().path))
        self.configuration, self._configuration_text, self.receipts = None, b"", Receipts({})
        for entry in entries:
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)

    def before(self, path: str) -> str:
        """Where a path of the tree lies while it is set aside."""
        return self._aside + path[len(self.path) :]

    def bring_back(self, graph: Graph) -> None:
        earlier = self._read(f"{self._aside}/{STATE}")[1]
        names = {edge["outputs"][0] for edge in graph["edges"] if edge["command"]}
        for name in earlier.keys() - names:
            del earlier[name]
        self.receipts = earlier
        outputs = (name for receipt in earlier.values() for name in receipt["outputs"])
        wanted = {self._aside + name[len(BUILD) :] for name in outputs if is_generated(name)}
        with suppress(OSError):  # A step whose output does not come back runs again.
            if _keep_only(self._aside, wanted):
                _merge(self._aside, self.path)
        shutil.rmtree(self._aside, ignore_errors=True)


def _keep_only(folder: str, wanted: set[str]) -> bool:
    """Whether `folder` is still there. One that was empty stays: a step may have made it."""
    entries, kept = list(os.scandir(folder)), False
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            kept |= _keep_only(entry.path, wanted)
        elif entry.path in wanted:
            kept = True
        else:
            os.unlink(entry.path)
    if entries and not kept:
        os.rmdir(folder)
    return kept or not entries


def _merge(source: str, destination: str) -> None:
    """Whole folders move where they can, so that their files' digests are still remembered."""
    for entry in list(os.scandir(source)):
        to = f"{destination}/{entry.name}"
        is_folder = entry.is_dir(follow_symlinks=False) and not os.path.islink(to)
        if not os.path.lexists(to) or (is_folder and os.path.isdir(to) and not os.listdir(to)):
            os.rename(entry.path, to)
        elif is_folder and os.path.isdir(to):
            _merge(entry.path, to)
