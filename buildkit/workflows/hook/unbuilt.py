"""Guesses the inputs of the targets that were never built, from the rules that would build them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator

from buildkit.doctor.sources import Sources
from buildkit.freshness.seen import Seen
from buildkit.observe.facts import named
from buildkit.project.layout import Layout
from buildkit.project.suffixes import UNITS
from buildkit.store.journal import Journal
from buildkit.store.projects import Project
from buildkit.tools.plans import Plan

_CMAKE_TARGET = re.compile(r"CMakeFiles/([^/]+)\.dir/")
_CARGO_TARGET = re.compile(r"(?:^|/)src/(?:main|lib|bin/[^/]+|bin/[^/]+/main)\.rs$")


def unbuilt_inputs(
    project: Project, current: list[Seen], was_read: Callable[[str], bool]
) -> dict[str, str]:
    """By path, the command that would compile each."""
    found, sources = {}, Sources(project.root)
    for unit, command in _units(project, current):
        if not was_read(unit):
            found.update(dict.fromkeys(sources.with_headers(unit), command))
    return found


def _units(project: Project, current: list[Seen]) -> Iterator[tuple[str, str]]:
    requests = [seen.document["request"] for seen in current if seen.is_build]
    trees = {project.layout(each["profile"]).tree for each in requests if "command" not in each}
    for tree in filter(None, trees):
        for output, unit in _compiled(Plan(tree)):
            yield unit, shlex.join(["buildkit", "build", *_CMAKE_TARGET.findall(output)[:1]])
    planners = {tuple(step["planner"][:2]) for step in Journal(project).steps.values()}
    for program, folder in sorted(planners):
        for output, unit in _compiled(plan := Plan(folder)) if program in ("make", "ninja") else ():
            names = _CMAKE_TARGET.findall(output)[:1]
            goal = ["--target", *names] if plan.source else [os.path.relpath(output, folder)]
            yield unit, shlex.join(["buildkit", "run", "--", *plan.command, *goal])
    for name in (name for seen in current for name in named(seen.sources, "kind")):
        if _CARGO_TARGET.search(name):
            yield Layout(project.root).path(name), "buildkit run -- cargo build --workspace"


def _compiled(plan: Plan) -> Iterator[tuple[str, str]]:
    for output, rule in plan.rules.items():
        is_compile = rule.recipe and (not plan.source or output.endswith(".o"))
        for path in rule.watched if is_compile else ():
            if path.endswith(UNITS) and any(
                word.endswith(os.path.basename(path)) for word in rule.recipe
            ):
                yield output, os.path.realpath(path)
