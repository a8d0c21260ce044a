"""The units of a project that has no CMake for us to ask: those that `buildkit run` has seen."""

from __future__ import annotations

import os
from dataclasses import dataclass

from buildkit.compile import command as commands
from buildkit.drivers.foreign.journal import Journal
from buildkit.errors import UsageError
from buildkit.inputs.facts import Facts, Reason, Snapshot
from buildkit.inputs.layout import Layout
from buildkit.inputs.settings import Request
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
