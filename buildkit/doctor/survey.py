"""Everything that was found in the places that doctor was pointed at."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from buildkit.binary.contents import Binary
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.model import Build, Environment, Item
from buildkit.doctor.sources import Sources
from buildkit.freshness.judge import Judge
from buildkit.observe.steps import Step
from buildkit.store.journal import Journal
from buildkit.store.projects import Project
from buildkit.tools import cargo


class Survey:
    def __init__(self, scratch: str, gpus: list[str] | None = None) -> None:
        self.scratch = scratch  # For the members of wheels.
        self.gpus = gpus  # Asked for in place of this machine's.
        self.items: dict[str, Item] = {}
        self.roots: list[str] = []  # The projects that were asked about as a whole.
        self.targets: dict[str, cargo.Target] = {}
        self.environments: list[Environment] = []
        self.replaced: list[tuple[int, str, Item | None]] = []  # Process, path, what it still runs.
        self.hidden: set[str] = set()  # Read for the sake of something else, and not reported on.
        self.problems: list[Finding] = []
        self.others: dict[str, Build] = {}  # Products that are no ELF file or archive.
        self.judge = Judge()
        self._sources: dict[str, Sources] = {}

    def project(self, root: str) -> Project:
        return self.judge.project(root)

    def journal(self, root: str) -> Journal:
        return self.judge.evidence(root).journal

    def sources(self, root: str) -> Sources:
        return self._sources.setdefault(root, Sources(root))

    def step_of(self, path: str, root: str) -> Step | None:
        """The step that `buildkit run` saw make this very file."""
        evidence = self.judge.evidence(root)
        output = evidence.journal.files.get(path)
        return (
            evidence.journal.steps[output["step"]] if output and evidence.is_intact(path) else None
        )

    def add(self, path: str, build: Build, read_from: str | None = None) -> Item | None:
        """None, and a finding, if the file cannot be read."""
        if path not in self.items:
            with self.reading(path):
                item = Item(path, Binary(read_from or path), build)
                _ = item.kind, item.binary.archs, item.binary.needed  # Any damage shows now.
                self.items[path] = item
        return self.items.get(path)

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Turns a failure to read `path` into a finding. FormatError is a ValueError."""
        try:
            yield
        except (OSError, ValueError) as error:
            cause = error.strerror or str(error) if isinstance(error, OSError) else str(error)
            other = error.filename if isinstance(error, OSError) else None
            self.skip(path, f"{other}: {cause}" if other and other != path else cause)

    def skip(self, path: str, cause: str, is_named: bool = False) -> None:
        self.problems = [each for each in self.problems if each.path != path]
        fix = "build or fetch it again, or check its permissions"
        message = f"it was not checked: {cause}"
        self.problems.append(
            Finding("unreadable", ERROR if is_named else WARNING, path, message, fix)
        )
