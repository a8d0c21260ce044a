"""Gives a link by rustc its link note, and so its program a fingerprint.

rustc's objects are temporary and its command is never the same twice, so this link is not cached.
"""

from __future__ import annotations

import os
import time

from buildkit.base import documents
from buildkit.binary import elf, notes, objects
from buildkit.binary.contents import read_if_binary
from buildkit.binary.linked_stamps import read_just_made
from buildkit.compile import linking
from buildkit.compile.cache import Step
from buildkit.compile.command import LINK
from buildkit.compile.context import StepContext
from buildkit.compile.events import StepEvent
from buildkit.compile.launcher import Done
from buildkit.freshness.configured import OBSERVED_APART
from buildkit.observe.observer import COMPILER
from buildkit.project.layout import Layout
from buildkit.store.projects import Project


def _expanded(argv: list[str]) -> list[str]:
    """rustc moves a long command into a file, one argument to a line."""
    if len(argv) != 2 or not argv[1].startswith("@"):
        return argv
    with open(argv[1][1:], errors="surrogateescape") as file:
        return [argv[0], *(line.rstrip("\n").replace("\\ ", " ") for line in file)]


def is_one(argv: list[str]) -> bool:
    return "CARGO_CRATE_NAME" in os.environ and "-nodefaultlibs" in _expanded(argv)


def link(argv: list[str]) -> Done | None:
    """None for a link that needs no note, or that there is no object to model one on."""
    words = _expanded(argv)
    models = (read_if_binary(word) for word in words if word.endswith(".o"))
    model = next(filter(None, models), None)
    if (
        not model
        or "-o" not in words[:-1]
        or os.environ["CARGO_CRATE_NAME"].startswith("build_script_")
    ):
        return None
    project = Project(os.environ["BUILDKIT_ROOT"])
    layout, output = Layout(project.root), os.path.abspath(words[words.index("-o") + 1])
    context, first = StepContext(project, layout, dict(os.environ)), model.objects[0]
    stamp = {"configure": OBSERVED_APART, "digest": documents.digest_value(OBSERVED_APART)}
    note = notes.blank_link_note(first.order, len(documents.encode(stamp)))
    holder = objects.with_section(
        objects.empty_like(first), notes.SECTION, elf.SHT_NOTE, elf.SHF_ALLOC, note
    )
    step = Step(StepEvent(LINK, "", layout.name(output), argv[:1], os.getcwd()))
    started = time.time_ns()
    with context.recording() as recording:
        documents.write_bytes(path := f"{recording.scratch}/buildkit-note.o", holder)
        step.event.conclude(context.processes.run([*argv, path], ".", recording.environment))
        seen = context.observer.observe(recording, COMPILER, started)
    if step.event.succeeded and (linked := read_just_made(output)):
        linking.fill(linked, stamp, project.digests.file(output) or "")
    step.inputs, step.outputs = seen.inputs, dict.fromkeys(seen.outputs, "")
    project.digests.save()
    return step, layout
