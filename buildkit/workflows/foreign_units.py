"""What `buildkit run` has seen compiled, for `check`, `why` and the hook."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

from buildkit.base.errors import UsageError
from buildkit.compile import command as commands
from buildkit.drivers.run.journal import Journal
from buildkit.freshness import seen
from buildkit.observe import cmake_inputs
from buildkit.observe.facts import Facts, Reason, Snapshot, merge, named
from buildkit.project.foreign_files import finds_own_sources
from buildkit.project.layout import Layout, is_in_project
from buildkit.project.settings import Request
from buildkit.store.projects import Project

BUILD_FILES = "the build's rules"  # The label of the step that reads makefiles and scripts.


@dataclass
class ForeignUnit:
    source: str
    command: commands.Command
    layout: Layout
    sources: Facts
    reasons: list[Reason]  # How its files differ from those of its last compile.


def is_foreign(project: Project, request: Request) -> bool:
    return not os.path.isfile(os.path.join(project.root, request.source, "CMakeLists.txt"))


def foreign_units(project: Project) -> list[ForeignUnit]:
    """The environment is not compared: the build tool gave each step one of its own."""
    found = []
    for step in Journal(project).steps.values():
        usable = step["source"] and os.path.isdir(step["cwd"])
        command = commands.parse(step["command"], step["cwd"]) if usable else None
        if command and command.sources:
            layout = Layout(step["root"], step["tree"])
            reasons = list(Snapshot(layout, project.digests).reasons(step["sources"]))
            found.append(ForeignUnit(step["source"], command, layout, step["sources"], reasons))
    if not found:
        raise UsageError(
            f"the units of {project.root} are not known",
            "it has no CMakeLists.txt, and `buildkit run` has compiled nothing here",
            "build it once, as in `buildkit run -- cargo build`",
        )
    return found


def remember(project: Project, journal: Journal, left_stale: set[str], words: list[str]) -> None:
    """Tells the hook what a build has read, its own files and the folders that it lists too."""
    now = Snapshot(Layout(project.root), project.digests)
    steps = [step for path, step in journal.steps.items() if path not in left_stale]
    read = {step["source"]: step["sources"] for step in steps if step["source"]}
    cmake = merge(facts for facts in journal.trees.values() if not cmake_inputs.reasons(facts, now))
    files = {pair for step in steps for pair in step["build_files"].items()}
    names = {now.layout.name(p): digest for p, digest in files if digest == now.digests.file(p)}
    own = {f"file:{name}": d for name, d in (names | named(cmake, "file")).items() if d}
    if any(finds_own_sources(path) for path, _ in files) or any(map(cmake_inputs.is_glob, cmake)):
        folders = {os.path.dirname(name) or "." for name in read if is_in_project(name)}
        own.update((f"list:{folder}", now.value(f"list:{folder}")) for folder in folders)
    command = shlex.join(["buildkit", "run", "--", *words])
    seen.remember(project, {**read, BUILD_FILES: own}, command)
