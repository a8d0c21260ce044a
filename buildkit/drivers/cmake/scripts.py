"""Runs CMake, or a command that it wrote, standing in for its downloads, probes and git."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager

from buildkit.base.processes import Finished
from buildkit.compile.cache import Step
from buildkit.compile.events import StepEvent
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake import go_between
from buildkit.drivers.cmake.tree import WorkTree
from buildkit.observe.facts import absorb, named
from buildkit.observe.observer import CONFIGURE, SCRIPT
from buildkit.observe.recorder import Recording


def run_script(
    runner: Runner, tree: WorkTree, event: StepEvent, may_download: bool
) -> tuple[Step, list[str]]:
    """The step, and the names of the files and folders that it fetched."""
    from buildkit.drivers.cmake.downloads import Downloads  # Most builds run no script.
    from buildkit.drivers.cmake.git_questions import GitQuestions
    from buildkit.drivers.cmake.probes import Probes

    downloads, git = Downloads(runner, tree), GitQuestions(runner)
    probes = Probes(runner) if event.kind == "configure" else None

    def answer(asker: go_between.Asker) -> Finished | None:
        if asker.reads_script:
            return downloads.answer(asker) if may_download else None
        if os.path.basename(asker.path) == "git":
            return git.answer(asker)
        return probes.answer(asker) if probes and asker.is_child_of_cmake else None

    def served(recording: Recording) -> AbstractContextManager[None]:
        # CMake 4 refuses a project that asks for less than 3.5. This changes no other project.
        recording.environment.setdefault("CMAKE_POLICY_VERSION_MINIMUM", "3.5")
        return go_between.serving(recording, answer, every_program=bool(probes))

    step = runner.run_script(event, CONFIGURE if probes else SCRIPT, served)
    downloads.add_to(step)
    absorb(step.inputs.sources, git.facts)
    if probes:
        probed = probes.inputs()
        for path in map(runner.layout.path, named(probed.sources, "file")):
            step.opened_once -= {os.stat(path).st_ino} if os.path.exists(path) else set()
        absorb(step.inputs.sources, probed.sources)
        absorb(step.inputs.system, probed.system)
        step.outputs.update((name, runner.output_digest(name)) for name in probes.outputs)
    return step, downloads.places
