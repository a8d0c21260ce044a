"""Whether a project's build files would still ask for a binary as it was made.

A stamp lists what a compiler read, and not the makefile, script or glob that chose its flags and
sources. The evidence for those is, from the best to the weakest: the journal of `buildkit run`, a
link's note on CMake, the digest of each command against the rules, and ctimes.
"""

from __future__ import annotations

import functools
import os

from buildkit.doctor import flags
from buildkit.doctor.model import ARCHIVE, OBJECT, Item, shown
from buildkit.doctor.places.folders import build_around
from buildkit.doctor.survey import Survey
from buildkit.drivers.run.journal import Step
from buildkit.freshness import configured
from buildkit.observe import cmake_inputs
from buildkit.observe.facts import Reason
from buildkit.project.foreign_files import files_read_by, finds_own_sources, touched
from buildkit.project.layout import Layout, is_in_project, is_within
from buildkit.project.suffixes import UNITS
from buildkit.tools.plans import Plan

_PYTHON_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "meson.build")


def _doubt(path: str, text: str) -> Reason:
    return Reason("unknown", shown(path), f"{shown(path)} {text}")


def _with_files_read(plan: Plan) -> set[str]:
    return {each for p in plan.files for each in (p, *files_read_by(p, os.path.dirname(p)))}


def _not_in_archive(item: Item, plan: Plan) -> list[Reason]:
    """Sources that its rule has gained, as through a wildcard."""
    held = {os.path.basename(unit.source) for unit in item.binary.units}
    if item.kind != ARCHIVE or not item.rule or not held or item.binary.unstamped:
        return []
    objects = (plan.rules[p] for p in item.rule.watched if p in plan.rules and p.endswith(".o"))
    wanted = (each.watched[0] for each in objects if each.watched)
    added = (shown(p) for p in wanted if p.endswith(UNITS) and os.path.basename(p) not in held)
    return [Reason("settings", path, f"{path} has been added to its rule") for path in added]


class BuildFiles:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        # Each is asked for many binaries.
        self.reasons = functools.cache(self._reasons)
        self._build_around = functools.cache(build_around)
        self._ruled = functools.cache(self._ruled_commands)
        self._steering = functools.cache(_with_files_read)
        self._of_tree = functools.cache(self._tree_reasons)

    def _reasons(self, item: Item) -> list[Reason]:
        plan = item.build.plan
        if not item.binary.all_stamps or item.crates:
            return []
        if item.script:
            home = item.script.package_folder or "/nonexistent"
            return self._new_sources(item, item.script.sources, item.script.started, home)
        steps = self.survey.steps_in(item)
        is_seen = len(steps) == len(item.binary.all_stamps)
        found = _not_in_archive(item, plan) if plan else []
        found += [Reason("settings", s, f"{s} has left its rule") for s in self.dropped(item)]
        found += [r for path, step in steps.values() for r in self._of_step(item, path, step)]
        if plan and plan.source:
            found += self._in_tree(item, plan, is_seen)
        else:
            found += self._elsewhere(item, [step for _, step in steps.values()], is_seen)
        return list({reason.text: reason for reason in found}.values())

    def dropped(self, item: Item) -> list[str]:
        """The sources of an archive's members that its rule no longer names. `ar r` keeps them."""
        rule, root = item.rule, item.build.root
        if item.kind != ARCHIVE or not rule or not rule.names_its_sources or item.build.tree:
            return []
        named = {os.path.basename(word) for word in (*rule.recipe, *rule.watched)}
        return [
            step["source"]
            for path, step in self.survey.steps_in(item).values()
            if os.path.basename(path) not in named
            and any(name.endswith(".o") for name in named)
            # Another makefile may add members of its own.
            and self._build_around(os.path.dirname(path), root).folder == item.build.folder
        ]

    def _of_step(self, item: Item, path: str, step: Step) -> list[Reason]:
        root, plan = item.build.root, item.build.plan
        if plan is None or path not in plan.rules:
            plan = self._build_around(os.path.dirname(path), root).plan
        rule, digests = plan.rules.get(path) if plan else None, self.survey.project(root).digests
        edited = [p for p, digest in step["build_files"].items() if digests.file(p) != digest]
        if plan and not plan.tracks_flags and step["build_files"]:
            edited += [each for each in plan.files if each not in step["build_files"]]
        if plan and rule and rule.is_readable and step["recipe"]:
            if rule.recipe != step["recipe"]:
                return [Reason("settings", path, flags.rule_change(step["recipe"], rule.recipe))]
            edited = [each for each in edited if each not in self._steering(plan)]
        if plan and plan.source:
            return self._of_tree(plan.folder, root)
        return [_doubt(each, "changed, and may set other flags") for each in edited]

    def _tree_reasons(self, folder: str, root: str) -> list[Reason]:
        """Whether CMake would write other rules now."""
        now, noted = self.survey.snapshot(root), self.survey.journal(root).trees.get(folder)
        return cmake_inputs.reasons(noted, now) if noted else cmake_inputs.Tree(folder, now).behind

    def _of_link(self, item: Item) -> list[Reason]:
        link, root = item.binary.link_stamp, item.build.root
        if not link or not link.configure:
            return []
        noted = configured.noted(root, item.binary.fingerprint or "")
        return cmake_inputs.reasons(noted or link.configure, self.survey.snapshot(root))

    def _in_tree(self, item: Item, plan: Plan, is_seen: bool) -> list[Reason]:
        if is_seen:
            return self._of_link(item)
        found, behind = self._of_link(item), self.survey.cmake_tree(plan, item.build.root).behind
        if not behind:  # CMake has run since, and the build tool may have had nothing to do.
            found = [Reason("unknown", r.subject, f"{r} since it was linked") for r in found]
        if touched(plan.trigger) > item.date and not self._is_as_ruled(item, plan):
            found.append(_doubt(plan.folder, "was configured again, and its rules differ"))
        return found + behind

    def _elsewhere(self, item: Item, steps: list[Step], is_seen: bool) -> list[Reason]:
        """A binary that hand-written rules or a script made, or one that has left its tree."""
        root, link = item.build.root, item.binary.link_stamp
        plan = item.build.plan or self._build_around(root, root).plan
        is_cmakes = bool(link and link.configure)
        rules = plan.files if plan and not plan.source and not is_cmakes else []
        is_module = item.name.endswith(".so") and (item.build.plan is None or not item.rule)
        scripts = [f"{root}/{name}" for name in _PYTHON_FILES if is_module]
        found = self._of_link(item)
        if not is_seen:
            if plan and rules and not self._follows(item, plan):
                found.append(_doubt(rules[0], "may set other flags than it was built with"))
            newer = (path for path in scripts if touched(path) > item.date)
            found += [_doubt(path, "was touched since, and may set other flags") for path in newer]
            if not link and not rules and os.path.isfile(listing := f"{root}/CMakeLists.txt"):
                found.append(_doubt(listing, "may have changed, and its build is not known"))
        if item.kind == OBJECT or is_cmakes or (item.rule and item.rule.names_its_sources):
            return found
        files = {*rules, *scripts, *(path for step in steps for path in step["build_files"])}
        return found + self._new_sources(item, sorted(files), item.date, root)

    def _follows(self, item: Item, plan: Plan) -> bool:
        """Dates speak for a file that a rule makes, or whose units no rule does: not for a copy."""
        sources = {f"{item.build.root}/{stamp.source}" for stamp in item.binary.stamps}
        is_copy = not item.rule and any(
            sources.intersection(r.watched) for r in plan.rules.values()
        )
        is_untouched = all(touched(path) <= item.date for path in plan.files)
        return (is_untouched and not is_copy) or self._is_as_ruled(item, plan)

    def _ruled_commands(self, plan: Plan, root: str, tree: str | None) -> set[str]:
        return flags.ruled_commands(plan, Layout(root, tree))

    def _is_as_ruled(self, item: Item, plan: Plan) -> bool:
        ruled = self._ruled(plan, item.build.root, item.build.tree)
        return all(stamp.command in ruled for stamp in item.binary.all_stamps)

    def _new_sources(self, item: Item, files: list[str], since: int, top: str) -> list[Reason]:
        """Those beside its own that are newer than the last run of a script that lists folders."""
        root = item.build.root
        names = [name for stamp in item.binary.units for name in stamp.files if is_in_project(name)]
        own = {os.path.normpath(f"{root}/{name}") for name in names if name.endswith(UNITS)}
        if not own or not is_within(top, root) or not any(map(finds_own_sources, files)):
            return []
        folder = os.path.commonpath([os.path.dirname(path) for path in own])
        listed = (p for paths in self.survey.sources(root).by_name.values() for p in paths)
        others = (p for p in listed if p.endswith(UNITS) and p not in own and is_within(p, folder))
        text = "is newer, and its build looks for sources by itself"
        return [_doubt(path, text) for path in sorted(others) if touched(path) > since]
