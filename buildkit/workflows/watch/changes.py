"""Decides whether some file events amount to a change of the build's inputs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Container, Iterable

from buildkit.observe.facts import CHANGING, Facts, Reason, Snapshot, named
from buildkit.project.layout import Layout, is_within
from buildkit.project.own_files import own_files
from buildkit.project.suffixes import NATIVE
from buildkit.project.system_folders import DISTRIBUTION
from buildkit.store.journal import Journal
from buildkit.store.projects import Project, Record

_NEVER_INPUTS = re.compile(
    r"/(?:\.git|\.buildkit|__pycache__)(?:/|$)|/(?:4913|\.#[^/]*|#[^/]*#)$|(?:~|\.sw[a-px])$"
)
_SETTINGS = ("file:buildkit.toml", "file:pyproject.toml")
_DISTRIBUTION = (*DISTRIBUTION, "<")


class Changes:
    def __init__(self, project: Project) -> None:
        self.project, self.layout = project, Layout(project.root)
        self.facts: Facts = {}
        self._built: Container[str] = ()
        self.made: set[str] = set()  # What the build itself writes among the sources.
        # With no successful build to go by, any file that was not written during one may matter.
        self.complete = False
        self._during_build: set[str] = set()
        self._guessed: dict[str, str | None] = {}
        self._restarts: Counter[str] = Counter()
        self._sources = {path for path in own_files(project.root) if path.endswith(NATIVE)}
        if record := project.latest_record():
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
        now = Snapshot(self.layout, self.project.digests)
        now.built = self._built
        return now

    def _learn(self, record: Record) -> None:
        self._built = Journal(self.project) if record.command else ()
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
        self._restarts.clear()

    def build_failed(self, files_with_errors: Iterable[str]) -> None:
        self._built = self._built and Journal(self.project)
        self.complete, now = False, self._now()
        self.facts |= {f: now.value(f) for f in self.facts if f.startswith("match:")}
        for fact in self.facts.keys() & {f"file:{name}" for name in self.made}:
            self.facts[fact] = now.value(fact)
        for path in filter(os.path.isabs, files_with_errors):
            name = self.layout.name(path)
            if self.may_matter(path) and not name.startswith(_DISTRIBUTION):
                self.facts.setdefault(f"file:{name}", now.value(f"file:{name}"))

    def reasons(self, paths: set[str], building: bool) -> list[Reason]:
        found = list(self._now().reasons(self.facts))
        if building:
            found = [reason for reason in found if reason.subject not in self.made]
            # Only when it has ended will we know which new files a user's command made.
            found = [reason for reason in found if not (self._built and reason.kind == "added")]
            self._during_build |= paths
        if found or self.complete:
            return found
        guessed = self._overtaking(paths) if building else self._after_failure(paths)
        return [Reason("changed", self.layout.name(path)) for path in sorted(guessed)]

    def _overtaking(self, paths: set[str]) -> list[str]:
        """A source that was there before. Only so often, in case the build itself rewrites it."""
        edited = [p for p in paths & self._sources if self._is_new(p) and self._restarts[p] < 3]
        self._restarts.update(edited)
        return edited

    def _after_failure(self, paths: set[str]) -> list[str]:
        # A source that appeared during the build may have come too late for it, or from it.
        late = [p for p in self._during_build - self._restarts.keys() if p.endswith(NATIVE)]
        self._restarts.update(late)
        near = (p for p in paths if p.endswith(NATIVE) or is_within(p, self.project.root))
        others = [p for p in near if p in self._sources or p not in self._during_build]
        self._sources.update(path for path in others if path.endswith(NATIVE))
        return [path for path in {*late, *others} if self._is_new(path)]

    def _is_new(self, path: str) -> bool:
        """Whether a file has other content than when we last looked."""
        name, digest = self.layout.name(path), self.project.digests.file(path)
        before, self._guessed[path] = self._guessed.get(path, ""), digest
        return before != digest and name not in self.made
