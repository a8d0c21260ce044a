"""Which content of a project's files has been through a successful build or check.

A build's own record says so. A check or a foreign build leaves a note instead:

    seen/<line>/<digest>.json = {version, root, command, targets, steps: [{label, sources: facts}]}

A line is one way of building: a request's key, or the digest of a foreign command. The git hook
reads this on every commit, so it imports little and opens few files.

Version 1: first format.
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.observe.facts import merge, without_generated
from buildkit.project.settings import Options
from buildkit.store import projects
from buildkit.store.store import newest_first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from buildkit.base.documents import Document
    from buildkit.observe.facts import Facts
    from buildkit.store.projects import Project

VERSION = 1
_KEPT_PER_LINE = 50
_CURRENT_LINES, _CURRENT_PER_LINE = 8, 6


class Seen:
    """One successful build or check."""

    def __init__(self, project: Project, path: str, document: Document) -> None:
        self.project, self.path, self.document = project, path, document
        self.targets: list[str] = document["targets"]
        self.is_build = "request" in document
        self.sources: Facts = (
            document["sources"]
            if self.is_build
            else merge(step["sources"] for step in document["steps"])
        )

    def steps(self) -> list[tuple[str, Facts]]:
        """What each step is called, and what it read."""
        if not self.is_build:
            return [(step["label"], step["sources"]) for step in self.document["steps"]]
        steps = projects.Record(self.project.store, self.path, self.document).steps()
        named = [(step_label(step), without_generated(step["sources"])) for step in steps or ()]
        return named or [("the build", self.sources)]

    def command(self) -> str:
        """The command line that does the same again."""
        if not self.is_build:
            return str(self.document["command"])
        return command_of(self.project, self.document)


def command_of(project: Project, record: Document) -> str:
    """The command line that makes a recorded build again."""
    request, targets, last = record["request"], record["targets"], project.last_options()
    if "command" in request:
        return str(request["command"])
    asked = project.request(last) if last else None
    if asked and (asked.description, asked.targets) == (request, targets):
        return asked.options.command()
    return Options(targets, request["profile"], request["archs"], request["defines"]).command()


def step_label(step: Mapping[str, object]) -> str:
    if step["kind"] == "configure":
        return "CMake"
    return str(step["source"] or step["output"]).removeprefix("<build>/")


def remember(
    project: Project,
    steps: Mapping[str, Facts],
    command: str,
    line: str | None = None,
    targets: Iterable[str] = (),
) -> None:
    """Notes that `command` succeeded. `steps` has every step that it needs, run or not, by name."""
    folder = f"{project.folder}/seen/{line or documents.digest_value(command)[:24]}"
    listed = [{"label": name, "sources": without_generated(read)} for name, read in steps.items()]
    note = {"root": project.root, "command": command, "targets": list(targets), "steps": listed}
    project.store.add_document(folder, {**note, "version": VERSION})
    for path in newest_first(folder)[_KEPT_PER_LINE:]:
        documents.discard(path)


class History:
    """A project's builds and checks, each line's newest first. They are read as they are needed."""

    def __init__(self, project: Project) -> None:
        self.project = project
        dated: dict[str, list[tuple[float, str]]] = {}
        for kind in ("builds", "seen"):
            folder = f"{project.folder}/{kind}"
            for line in os.listdir(folder) if os.path.isdir(folder) else ():
                for path in newest_first(f"{folder}/{line}"):
                    dated.setdefault(line, []).append((os.path.getmtime(path), path))
        self._dated = sorted((pair for pairs in dated.values() for pair in pairs), reverse=True)
        self.lines = {
            line: [path for _, path in sorted(pairs, reverse=True)]
            for line, pairs in sorted(dated.items(), key=lambda item: max(item[1]), reverse=True)
        }
        self._read: dict[str, Seen | None] = {}

    def _each(self, paths: Iterable[str]) -> Iterator[Seen]:
        for path in paths:
            if path not in self._read:
                is_note = path.startswith(f"{self.project.folder}/seen/")
                version = VERSION if is_note else projects.VERSION
                document = self.project.store.read_document(path, version)
                self._read[path] = Seen(self.project, path, document) if document else None
            if seen := self._read[path]:
                yield seen

    def newest_first(self) -> Iterator[Seen]:
        return self._each(path for _, path in self._dated)

    def current(self) -> list[Seen]:
        """The latest of each recent way of building: together they say what is an input today."""
        found: list[Seen] = []
        for paths in list(self.lines.values())[:_CURRENT_LINES]:
            latest: dict[tuple[bool, str], Seen] = {}
            for seen in self._each(paths[:_CURRENT_PER_LINE]):
                latest.setdefault((seen.is_build, " ".join(seen.targets)), seen)
                if seen.is_build and not seen.targets:
                    break  # It covers all that came before it.
            found += latest.values()
        return found
