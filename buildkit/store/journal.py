"""What `buildkit run` has observed in one project. Losing it costs rebuilds, and nothing else.

    observed.json = a line with the CRC-32 of the rest, then
                    {version, root, steps: {id: Step}, files: {path: Output}, folders: [path],
                     commands: {id: Command}, tables: {digest: table}, caches: {folder: defaults}}
    makers/<digest of a path> = the root of the project that made a binary outside its own folder

Version 1: first format.
"""

from __future__ import annotations

import os
from binascii import crc32

from buildkit.base import documents
from buildkit.base.digests import signature
from buildkit.observe.steps import BINARIES, PACKAGE, Command, Output, Step, inputs_of
from buildkit.project.layout import is_within
from buildkit.store.projects import Project
from buildkit.store.store import Store

VERSION = 1
# Set under `buildkit run`. Asking for that file's date has it written, as the journal so far.
SO_FAR = "BUILDKIT_SO_FAR"
_KEPT_COMMANDS = 50
_PARTS = ("steps", "files", "folders", "commands", "tables", "caches")


def _check_line(data: bytes) -> bytes:
    return b"%08x" % crc32(data)


def _pointer(store: Store, path: str) -> str:
    return store.path("makers", documents.digest_value(path)[:32])


def root_that_made(store: Store, path: str) -> str | None:
    return documents.read_cache(_pointer(store, path)).get("root")


class Journal:
    def __init__(self, project: Project, path: str = "") -> None:
        self.project, self.path = project, path or f"{project.folder}/observed.json"
        self._signature = self._signature_now()
        saved = self._read()
        self.steps: dict[str, Step] = saved.get("steps", {})
        self.files: dict[str, Output] = saved.get("files", {})
        self.folders: set[str] = set(saved.get("folders", ()))
        self.commands: dict[str, Command] = saved.get("commands", {})
        self.tables: dict[str, dict[str, str]] = saved.get("tables", {})
        self.caches: dict[str, dict[str, list[str]]] = saved.get("caches", {})

    def _signature_now(self) -> str:
        return signature(os.stat(self.path)) if os.path.exists(self.path) else ""

    def _read(self) -> documents.Document:
        try:
            check, _, data = documents.read_bytes(self.path).partition(b"\n")
            saved = documents.decode(data) if check == _check_line(data) else {}
        except (OSError, ValueError):
            return {}
        is_ours = saved.get("version") == VERSION and saved.get("root") == self.project.root
        return saved if is_ours else {}

    def __contains__(self, path: object) -> bool:
        """Whether a build made this file or folder."""
        return path in self.files or path in self.folders

    def catch_up(self) -> None:
        """Takes in what another run has saved since this was read."""
        if self._signature != self._signature_now():
            newer = Journal(self.project)
            for name in _PARTS:
                getattr(self, name).update(getattr(newer, name))

    def draft(self, path: str) -> Journal:
        """A copy to work on, which is saved at `path`."""
        from copy import deepcopy  # The import check has no use for it.

        draft = Journal(self.project, path)
        for name in _PARTS:
            setattr(draft, name, deepcopy(getattr(self, name)))
        return draft

    def add_table(self, table: dict[str, str]) -> str:
        key = documents.digest_value(table)[:24]
        self.tables[key] = table
        return key

    def behind(self, ids: list[str]) -> list[str]:
        """These steps, and all that they rest on."""
        found = dict.fromkeys(ids)
        for each in (pending := list(found)):
            step = self.steps[each]
            for other in (*inputs_of(step), step.get("after"), step.get("script")):
                if other and other not in found:
                    found[other] = None
                    pending.append(other)
        return pending

    def save(self) -> None:
        """Leaves out the files that are gone, and the steps that only they rested on."""
        self.files = {path: each for path, each in self.files.items() if os.path.lexists(path)}
        self.folders = set(filter(os.path.isdir, self.folders))
        live = self.behind([output["step"] for output in self.files.values()])
        self.steps = {each: self.steps[each] for each in live}
        recent = sorted(self.commands, key=lambda each: -self.commands[each]["time"])
        used = {step["command"] for step in self.steps.values()} | set(recent[:_KEPT_COMMANDS])
        self.commands = {each: self.commands[each] for each in used}
        tables = {command["variables"] for command in self.commands.values()}
        for step in self.steps.values():
            tables.update((step.get("system", ""), *step.get("planner", ())[2:]))
        self.tables = {key: self.tables[key] for key in tables if key}
        data = documents.encode(
            {
                "version": VERSION,
                "root": self.project.root,
                "steps": self.steps,
                "files": self.files,
                "folders": sorted(self.folders),
                "commands": self.commands,
                "tables": self.tables,
                "caches": {f: each for f, each in self.caches.items() if os.path.isdir(f)},
            }
        )
        documents.write_bytes(self.path, _check_line(data) + b"\n" + data)
        self._signature = self._signature_now()

    def claim(self, paths: list[str]) -> None:
        """Lets the judge find this project from the binaries that it made elsewhere."""
        root, store = self.project.root, self.project.store
        for path in paths:
            kind = self.files[path].get("kind") if path in self.files else None
            if kind in (*BINARIES, PACKAGE) and not is_within(path, root):
                documents.write_cache(_pointer(store, path), {"root": root})
