"""Decides whether some file events amount to a change of the build's inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from buildkit.inputs.facts import CHANGING, Facts, Reason, Snapshot, named
from buildkit.inputs.layout import Layout, is_within
from buildkit.store.projects import Project, Record
from buildkit.workflows.hook.inputs import NATIVE

_NEVER_INPUTS = re.compile(
    r"/(?:\.git|\.buildkit|__pycache__)(?:/|$)|/(?:4913|\.#[^/]*|#[^/]*#)$|(?:~|\.sw[a-px])$"
)
_SETTINGS = ("file:buildkit.toml", "file:pyproject.toml")
_DISTRIBUTION = ("/usr/", "/nix/", "/snap/", "<")


class Changes:
    def __init__(self, project: Project) -> None:
        self.project, self.layout = project, Layout(project.root)
        self.facts: Facts = {}
        self.made: set[str] = set()  # What the build itself writes among the sources.
        # With no successful build to go by, any file that was not written during one may matter.
        self.complete = False
        self._during_build: set[str] = set()
        self._guessed: dict[str, str | None] = {}
        if record := project.last_record():
            self._learn(record)
            self.complete = False

    def may_matter(self, path: str) -> bool:
        inside = path[len(self.project.root) :] if is_within(path, self.project.root) else path
        return not _NEVER_INPUTS.search(inside) and not is_within(path, self.project.store.folder)

    def outside_folders(self) -> set[str]:
        """Those that a watch on the project does not cover."""
        paths = [self.layout.path(name) for name in named(self.facts, "file")]
        folders = {os.path.dirname(each) for p in paths for each in (p, os.path.realpath(p))}
        for kind in ("absent", "list"):
            folders.update(map(self.layout.path, named(self.facts, kind)))
        real = set(filter(os.path.isdir, map(os.path.realpath, folders)))
        return {folder for folder in real if not is_within(folder, self.project.root)}

    def _now(self) -> Snapshot:
        return Snapshot(self.layout, self.project.digests)

    def _learn(self, record: Record) -> None:
        # Headers of an SDK under /opt count as the system's, but people do edit them.
        headers = {
            f"file:{name}": digest
            for name, digest in named(record.system, "file").items()
            if name.endswith(NATIVE) and not name.startswith(_DISTRIBUTION) and "/cmake" not in name
        }
        settings = {fact: self.facts.get(fact, "") for fact in _SETTINGS}
        now = self._now()
        self.facts = {
            fact: now.value(fact) if value == CHANGING else value
            for fact, value in {**settings, **headers, **record.sources}.items()
            if not fact.startswith("blind:")
        }
        self.made = {name for step in record.steps() or () for name in step["outputs"]}
        self.complete = True

    def build_starts(self) -> None:
        """From here on, a change is one from what this build starts with."""
        now = self._now()
        for fact in dict.fromkeys([*self.facts, *_SETTINGS]):
            if fact.startswith("absent:"):
                folder = self.layout.path(fact.partition(":")[2])
                names = self.facts.pop(fact).split("/")
                if still := [name for name in names if not os.path.exists(f"{folder}/{name}")]:
                    self.facts[fact] = "/".join(still)
            else:
                self.facts[fact] = now.value(fact)
        self._during_build.clear()

    def build_succeeded(self, record: Record) -> None:
        self._learn(record)
        self._guessed.clear()

    def build_failed(self, files_with_errors: Iterable[str]) -> None:
        self.complete, now = False, self._now()
        for path in filter(os.path.isabs, files_with_errors):
            name = self.layout.name(path)
            if self.may_matter(path) and not name.startswith(_DISTRIBUTION):
                self.facts.setdefault(f"file:{name}", now.value(f"file:{name}"))

    def reasons(self, paths: set[str], building: bool) -> list[Reason]:
        found = list(self._now().reasons(self.facts))
        if building:
            found = [reason for reason in found if reason.subject not in self.made]
            self._during_build |= paths
        return found or ([] if self.complete else self._guesses(paths, building))

    def _guesses(self, paths: set[str], building: bool) -> list[Reason]:
        found = []
        for path in sorted(paths):
            name, digest = self.layout.name(path), self.project.digests.file(path)
            if f"file:{name}" in self.facts or name in self.made:
                continue
            if building:
                # Only once, in case it is the build itself that writes the file.
                counts = name.endswith(NATIVE) and path not in self._guessed
            else:
                ours = path in self._during_build and not name.endswith(NATIVE)
                near = name.endswith(NATIVE) or is_within(path, self.project.root)
                counts = near and not ours and self._guessed.get(path, "") != digest
            self._guessed[path] = digest
            found += [Reason("changed" if digest else "removed", name)] if counts else []
        return found
