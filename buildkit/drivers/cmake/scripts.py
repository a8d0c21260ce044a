"""Runs CMake, or a command that it wrote, with the store's downloads and probes at hand."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext

from buildkit.compile.cache import Step
from buildkit.compile.events import StepEvent
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.tree import WorkTree
from buildkit.observe.facts import absorb, named
from buildkit.observe.observer import CONFIGURE, SCRIPT
from buildkit.observe.recorder import Recording


def _admit_old_projects(recording: Recording) -> AbstractContextManager[None]:
    """CMake 4 refuses a project that asks for less than 3.5. This changes no other project."""
    recording.environment.setdefault("CMAKE_POLICY_VERSION_MINIMUM", "3.5")
    return nullcontext()


def run_script(
    runner: Runner, tree: WorkTree, event: StepEvent, may_download: bool
) -> tuple[Step, list[str]]:
    """The step, and the names of the files and folders that it fetched."""
    if not may_download:
        return runner.run_script(event, SCRIPT, _admit_old_projects), []
    from buildkit.drivers.cmake import go_between
    from buildkit.drivers.cmake.downloads import Downloads
    from buildkit.drivers.cmake.probes import Probes

    downloads = Downloads(runner, tree)
    probes = Probes(runner) if event.kind == "configure" else None

    def served(recording: Recording) -> AbstractContextManager[None]:
        _admit_old_projects(recording)
        tools = runner.project.store.path("tools")
        return go_between.serving(
            recording, tools, downloads.answer, probes.answer if probes else None
        )

    step = runner.run_script(event, CONFIGURE if probes else SCRIPT, served)
    downloads.add_to(step)
    if probes:
        probed = probes.inputs()
        for path in map(runner.layout.path, named(probed.sources, "file")):
            step.opened_once -= {os.stat(path).st_ino} if os.path.exists(path) else set()
        absorb(step.inputs.sources, probed.sources)
        absorb(step.inputs.system, probed.system)
        step.outputs.update((name, runner.output_digest(name)) for name in probes.outputs)
    return step, downloads.places
