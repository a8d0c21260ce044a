"""Files that are compiled, and whose edits cargo or make will not notice."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown, some
from buildkit.freshness.verdict import differences
from buildkit.project.layout import is_within
from buildkit.tools.plans import Plan


def _reachable(plan: Plan, path: str) -> list[str] | None:
    """All that make compares on the way to `path`; None if the makefile hides some of it."""
    found = {path: None}
    for each in (pending := [path]):
        if rule := plan.rules.get(each):
            if not rule.is_exact:
                return None
            pending += [p for p in rule.watched if p not in found]
            found.update(dict.fromkeys(rule.watched))
    return list(found)


def _watchers(item: Item) -> Iterator[tuple[str, list[str]]]:
    """The file that should name the inputs, and the paths that are watched."""
    runs = [item.script] if item.script else [c for c in item.crates if c.embeds_device_code]
    for run in runs:
        if run.sources and run.package_folder and not run.is_downloaded:
            yield run.sources[0], [path for each in run.upstream_runs for path in each.watched]
    plan = item.build.plan
    if plan and not plan.source and item.rule and (watched := _reachable(plan, item.path)):
        yield next(iter(plan.files), f"{plan.folder}/build.ninja"), watched


def _inputs(examination: Examination, item: Item) -> list[str]:
    if item.crates:  # Only PTX comes straight from a build script into a program.
        products = (p for run in item.crates if run.embeds_device_code for p in run.products)
        steps = (examination.survey.step_of(path, item.build.root) for path in products)
        read = (fact for step in steps if step for fact in step.get("sources", ()))
        names = [fact[5:] for fact in read if fact.startswith("file:") and fact[5] != "<"]
        return [os.path.join(item.build.root, n) for n in names] + examination.guessed_inputs(item)
    return examination.own_inputs(item)


def check(examination: Examination) -> Iterator[Finding]:
    missed: dict[str, dict[str, bool]] = {}  # For each build file: path, and whether it changed.
    resolved = functools.cache(os.path.realpath)
    for item in examination.items:
        for owner, watched in _watchers(item) if item.in_use else ():
            root = item.build.root
            changed = {
                os.path.join(root, each.subject) for each in differences(examination.reasons(item))
            }
            folders = tuple(resolved(path) + "/" for path in watched)
            for path in _inputs(examination, item):
                is_source = is_within(path, root) and not is_within(path, item.build.tree or "\0")
                if is_source and not (resolved(path) + "/").startswith(folders):
                    known = missed.setdefault(owner, {})
                    known[path] = known.get(path, False) or path in changed
    for owner, paths in missed.items():
        ordered = sorted(paths, key=lambda path: (not paths[path], path))
        names = [shown(path) + (" (changed)" if paths[path] else "") for path in ordered]
        first = os.path.relpath(ordered[0], os.path.dirname(owner))
        if owner.endswith(".rs"):
            tool, fix = "cargo", f"print cargo:rerun-if-changed={os.path.dirname(first) or first}"
        elif owner.endswith(".ninja"):
            tool, fix = "Ninja", "give the rule a depfile"
        else:
            tool, fix = "make", f"make {first} a prerequisite"
        message = f"it does not name {some(names, 5)}, so {tool} misses edits there"
        fix += ", or always build with `buildkit run`"
        severity = ERROR if any(paths.values()) else WARNING
        yield Finding("unwatched-input", severity, owner, message, fix, names if names[5:] else [])
