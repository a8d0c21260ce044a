"""Says which units and artifacts a file reaches."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from buildkit.base.errors import BuildkitError
from buildkit.drivers.run.records import BUILD_FILES
from buildkit.freshness.seen import History, step_label
from buildkit.observe.facts import Facts, named
from buildkit.project.layout import Layout, is_in_project
from buildkit.store.projects import Project, Record

if TYPE_CHECKING:
    from buildkit.base.documents import Document


@dataclass
class Reach:
    file: str
    is_input: bool = False
    units: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)  # Other steps that read it, such as CMake.
    artifacts: list[str] = field(default_factory=list)
    changed: bool = False  # Since the latest build that read it.
    copies: list[str] = field(default_factory=list)  # Inputs with its name or its content.


def reach(project: Project, file: str) -> Reach:
    current = History(project).current()
    if not current:
        subject = f"cannot say what {file} reaches"
        raise BuildkitError(subject, "nothing has been built here", "run `buildkit build` first")
    real, digest = os.path.realpath(file), project.digests.file(os.path.abspath(file))
    result = Reach(Layout(project.root).name(os.path.abspath(file)))
    for seen in reversed(current):
        profile = seen.document["request"]["profile"] if seen.is_build else None
        layout = project.layout(profile) if profile else Layout(project.root)
        inputs = named({**seen.document.get("system", {}), **seen.sources}, "file")
        record = Record(project.store, seen.path, seen.document) if seen.is_build else None
        steps = (record.steps() if record else None) or []
        inputs |= {n: d for step in steps for n, d in named(step["sources"], "file").items()}
        spellings = {name for name in inputs if os.path.realpath(layout.path(name)) == real}
        leaf = os.path.basename(file)
        result.copies += [
            name
            for name, value in inputs.items()
            if os.path.basename(name) == leaf or (value == digest and os.path.getsize(real))
        ]
        if spellings:
            result.is_input = True
            result.changed = any(inputs[name] != digest for name in spellings)
            if record and steps:
                _follow(record, steps, spellings, result)
            else:
                readers = [label for label, read in seen.steps() if _reads(read, spellings)]
                result.steps += [label for label in readers if label in ("CMake", BUILD_FILES)]
                result.units += [label for label in readers if label not in result.steps]
    for names in (result.units, result.steps, result.artifacts):
        names[:] = sorted(set(names))
    copies = sorted(set(result.copies), key=lambda name: (not is_in_project(name), name))
    result.copies = [] if result.is_input else copies
    return result


def _reads(facts: Facts, names: set[str]) -> bool:
    return any(f"file:{name}" in facts for name in names)


def _follow(record: Record, steps: list[Document], spellings: set[str], result: Reach) -> None:
    reached, touched = set(), set(spellings)
    for index, step in enumerate(steps):
        system = record.store.get_table(step["system"]) or {}
        directly = _reads(step["sources"], spellings) or _reads(system, spellings)
        if directly or not touched.isdisjoint(named(step["sources"], "file")):
            reached.add(index)
            touched.update(step["outputs"])
            if step["kind"] == "compile":
                result.units.append(step_label(step))
            elif directly:
                result.steps.append(step_label(step))
    result.artifacts += [m["target"] for m in record.manifests if reached & set(m["steps"])]
