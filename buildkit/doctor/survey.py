"""Everything that was found in the places that doctor was pointed at."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from buildkit.binary.contents import Binary
from buildkit.binary.notes import Stamp
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.model import Build, Environment, Item
from buildkit.doctor.sources import Sources
from buildkit.drivers.run.journal import Journal, Step
from buildkit.observe.cmake_inputs import Tree
from buildkit.observe.facts import Snapshot
from buildkit.project.layout import Layout
from buildkit.project.settings import find_cmake_root, find_root
from buildkit.store.projects import Project
from buildkit.tools import cargo
from buildkit.tools.plans import Plan


def project_root(folder: str) -> str:
    """As `find_root`; with no settings and no git, the cargo workspace or CMake project."""
    folder = os.path.realpath(folder)
    root = find_root(folder)
    if root != folder or os.path.exists(f"{root}/.git"):
        return root
    return cargo.workspace_around(folder) or find_cmake_root(folder)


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
        self._projects: dict[str, Project] = {}
        self._journals: dict[str, Journal] = {}
        self._sources: dict[str, Sources] = {}
        self._steps: dict[str, dict[str, tuple[str, Step]]] = {}  # By a stamp's or a link's digest.
        self._trees: dict[str, Tree] = {}

    def share(self, project: Project, journal: Journal) -> None:
        """Uses a caller's digests and journal in place of reading them again."""
        self._projects[project.root], self._journals[project.root] = project, journal

    def project(self, root: str) -> Project:
        if root not in self._projects:
            self._projects[root] = Project(root)
        return self._projects[root]

    def snapshot(self, root: str, tree: str | None = None) -> Snapshot:
        return Snapshot(Layout(root, tree), self.project(root).digests)

    def journal(self, root: str) -> Journal:
        if root not in self._journals:
            self._journals[root] = Journal(self.project(root))
        return self._journals[root]

    def sources(self, root: str) -> Sources:
        return self._sources.setdefault(root, Sources(root))

    def step_of(self, item: Item) -> Step | None:
        """The journal's note on this very file."""
        step = self.journal(item.build.root).steps.get(item.path)
        digests = self.project(item.build.root).digests
        return step if step and step["digest"] == digests.file(item.binary.path) else None

    def steps_in(self, item: Item) -> dict[Stamp, tuple[str, Step]]:
        """The output and the step behind each of its stamps that the journal knows."""
        root, link = item.build.root, item.binary.link_stamp
        if root not in self._steps:
            steps = self.journal(root).steps.items()
            self._steps[root] = {s["stamp"] or s["digest"]: (path, s) for path, s in steps}
        keys = {stamp: stamp.digest for stamp in item.binary.stamps}
        keys.update({link: self.project(root).digests.file(item.binary.path) or ""} if link else {})
        found = {stamp: self._steps[root][k] for stamp, k in keys.items() if k in self._steps[root]}
        if (own := self.step_of(item)) and (stamp := link or next(iter(keys), None)):
            found[stamp] = item.path, own
        return found

    def cmake_tree(self, plan: Plan, root: str) -> Tree:
        if plan.folder not in self._trees:
            self._trees[plan.folder] = Tree(plan.folder, self.snapshot(root))
        return self._trees[plan.folder]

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
