"""`--fix`: removes what keeps a build tool from making a stale binary again.

A file is removed only if the build's own records say that it makes that file: it lies in a cargo
target's build folder, a rule with a recipe names it, or `buildkit run` saw a compiler write it.
Being named in a stamp, which anyone can write, is never enough.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from buildkit.doctor.examination import Examination
from buildkit.doctor.model import Item
from buildkit.freshness.verdict import STALE
from buildkit.project.layout import is_within
from buildkit.project.suffixes import DEVICE_CODE
from buildkit.tools import cargo


@dataclass(frozen=True)
class Removal:
    path: str
    reason: str


def _is_inside(path: str, folder: str) -> bool:
    return (
        os.path.isfile(path)
        and is_within(os.path.realpath(path), folder)
        and not os.path.islink(path)
    )


def _of_script(run: cargo.Unit) -> list[str]:
    return [path for path in (run.trigger, *run.products) if _is_inside(path, run.target.folder)]


def _remade(examination: Examination, item: Item) -> list[str]:
    if item.script:
        return _of_script(item.script)
    if item.crates:
        unit = item.crates[0]
        embedded = [p for run in item.crates if run.embeds_device_code for p in _of_script(run)]
        edited = [crate.trigger for crate in item.crates if crate.is_behind]
        paths = [item.path, unit.trigger, *edited]
        return [path for path in paths if _is_inside(path, unit.target.folder)] + embedded
    rule, build = item.rule, item.build
    is_output = bool(rule and rule.recipe) or bool(
        examination.survey.step_of(item.path, build.root)
    )
    is_safe = _is_inside(item.path, build.folder) and item.verdict is None
    committed = examination.survey.sources(build.root).is_committed(item.path)
    return [item.path] if is_output and is_safe and not committed else []


def removals(examination: Examination) -> list[Removal]:
    found: dict[str, str] = {}
    listed = set(examination.listed)
    parts = [link.part for item in listed for link in examination.links.parts.get(item, [])]
    parts += [link.part for item in parts for link in examination.links.parts.get(item, [])]
    live = {item.script for item in examination.items if item.in_use}
    for item in examination.items:
        if item.path in examination.survey.hidden and item not in listed and item not in parts:
            continue
        if item.script and item.script not in live and item in examination.links.spares:
            found.update(dict.fromkeys(_of_script(item.script), "in no program"))
        elif item.in_use and examination.state(item) == STALE:
            found.update(dict.fromkeys(_remade(examination, item), "stale"))
    for path, verdict in examination.others.items():
        is_made = verdict.step and examination.survey.step_of(path, verdict.root)
        is_own = is_made and not examination.survey.sources(verdict.root).is_committed(path)
        if verdict.state == STALE and is_own and path.endswith(DEVICE_CODE):
            found[path] = "stale"
    return [Removal(path, reason) for path, reason in found.items()]
