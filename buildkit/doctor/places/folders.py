"""A folder of any kind. It is walked once, and each build in it is read in its own way."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from buildkit.doctor.model import Build, Item
from buildkit.doctor.places import cargo_target, python, wheel
from buildkit.doctor.sources import NEVER_ENTERED
from buildkit.doctor.survey import Survey
from buildkit.project.foreign_files import looks_native, names_in
from buildkit.project.layout import Layout, is_within
from buildkit.project.root import find_root, with_parents
from buildkit.project.suffixes import DEVICE_CODE, UNITS
from buildkit.tools import cargo
from buildkit.tools.plans import Plan, link_inputs

_CMAKES_OWN = re.compile(r"/CMakeFiles/(?:\d+\.\d+[^/]*|CMakeScratch|CMakeTmp|_CMakeLTOTest.*)$")


def _build_in(folder: str, names: list[str], outer: Build) -> Build:
    """The build that `folder` is the top of, or else the one that it lies in."""
    if not Plan.is_in(names) or (outer.tree and "CMakeCache.txt" not in names):
        return outer
    plan = Plan(folder)
    has_source = plan.source and os.path.isdir(plan.source)
    root = find_root(plan.source) if plan.source and has_source else outer.root
    tree = folder if plan.tracks_flags and not is_within(root, folder) else None
    return Build(folder, root, plan.command, plan, tree)


def build_around(folder: str, root: str) -> Build:
    build = Build(root, root)
    for each in reversed(with_parents(folder)):
        if is_within(each, root) or os.path.exists(f"{each}/CMakeCache.txt"):
            build = _build_in(each, names_in(each), build)
    return build


def walk(survey: Survey, top: str, build: Build) -> Iterator[tuple[str, Build]]:
    """Binaries, wheels, cargo targets and environments. Only links to whole builds are followed."""
    pending, seen = [(top, build)], {survey.project(build.root).store.folder} - {top}
    while pending:
        folder, build = pending.pop()
        if folder in seen:
            continue
        seen.add(folder)
        if cargo.is_target(folder) or python.is_environment(folder):
            yield folder, build
            continue
        entries: list[os.DirEntry[str]] = []
        with survey.reading(folder):
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        if folder != build.folder or build.plan is None:
            build = _build_in(folder, [entry.name for entry in entries], build)
        for entry in entries:
            path = entry.path
            if entry.is_symlink():
                if cargo.is_target(path) or os.path.exists(f"{path}/CMakeCache.txt"):
                    pending.append((os.path.realpath(path), build))
                elif not os.path.exists(path) and looks_native(path):
                    survey.skip(path, "it is a link that loops or leads nowhere")
            elif entry.is_dir():
                hidden = entry.name[0] == "." and entry.name not in (".libs", ".venv")
                if not hidden and entry.name not in NEVER_ENTERED and not _CMAKES_OWN.search(path):
                    pending.append((path, build))
            elif entry.name.endswith((".whl", *DEVICE_CODE)) or looks_native(path):
                yield path, build


def add_folder(survey: Survey, top: str, root: str, also: list[str] | None = None) -> None:
    found, wheels = [], []
    for path, build in walk(survey, top, build_around(top, root)):
        if python.is_environment(path):
            python.add_environment(survey, path, root, everything=path == top)
        elif os.path.isdir(path):
            cargo_target.add_target(survey, path, root, also)
        elif path.endswith(".whl"):
            wheels.append(path)
        elif path.endswith(DEVICE_CODE):
            if not survey.sources(build.root).is_committed(path):
                survey.others[path] = build
        elif item := survey.add(path, build):
            item.build = build  # A build script may have pointed at it first.
            found.append(item)
    wheel.add_latest(survey, wheels, root)
    for item in found:
        read_link(survey, item)


def add_beside(survey: Survey, item: Item) -> None:
    """The objects and libraries that may be in a program whose link left no record."""
    if item.build.plan:
        for path, build in walk(survey, item.build.folder, item.build):
            if re.search(r"\.(?:a|o|so[.\d]*)$", path) and os.path.isfile(path):
                survey.add(path, build)


def read_link(survey: Survey, item: Item) -> None:
    """Sets `inputs` from the command that we saw run, the link's stamp or the rule."""
    step, rule, plan = survey.step_of(item.path, item.build.root), item.rule, item.build.plan
    if plan and plan.tracks_flags and plan.rules and not rule and item.build.tree:
        item.in_use = item.is_named or (item.is_linked and _is_copy(item, plan))
    paths = []
    if step and "argv" in step:
        paths = link_inputs(step["argv"], step["cwd"])
    elif step and not item.is_linked:
        paths = list(step.get("made_from", ()))
    elif rule and rule.is_readable and not any(word.endswith("make") for word in rule.recipe):
        paths = link_inputs([*rule.recipe, *rule.watched], rule.folder)
    if stamp := item.binary.link_stamp:
        layout = Layout(item.build.root, item.build.tree)
        paths += link_inputs([*map(layout.path, (*stamp.files, *stamp.generated))], "/")
    elif not paths and not (rule and any(word.endswith(UNITS) for word in rule.recipe)):
        return  # It may be a copy, or made by a script.
    places = (item.build.root, item.build.folder)
    ours = (
        p
        for p in dict.fromkeys(paths)
        if p != item.path and any(is_within(p, each) for each in places)
    )
    inputs = []
    for path in filter(looks_native, ours):
        is_new = path not in survey.items
        build = item.build if is_within(path, item.build.folder) else None
        if each := survey.add(path, build or build_around(os.path.dirname(path), item.build.root)):
            inputs.append(each)
            if is_new:
                read_link(survey, each)
    item.inputs = inputs


def _is_copy(item: Item, plan: Plan) -> bool:
    """A file that no rule makes is left over from an old target, unless it is a target's copy."""
    return any(
        os.path.basename(path).split(".")[0] == item.name.split(".")[0] for path in plan.rules
    )
