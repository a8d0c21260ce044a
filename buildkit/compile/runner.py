"""Runs steps so that each gives what it would give from nothing, and none is run twice.

A step is found in the store by its command and the files that the command names. A result found
there is used only while every fact that was observed when it ran still holds. Otherwise the step
runs under the recorder, holding a lock on its key, and is stamped and stored. A step whose inputs
are in doubt (it was edited meanwhile, or ran a program that we cannot see into) is never stored.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.base.processes import Processes
from buildkit.compile import colours, compilers, events, file_macro, misses, precompiled
from buildkit.compile.cache import Step
from buildkit.compile.command import GCC, LINK, NVCC, Command
from buildkit.compile.context import Executor, StepContext
from buildkit.compile.events import StepEvent
from buildkit.observe.facts import Facts, Inputs
from buildkit.observe.observer import SCRIPT
from buildkit.observe.recorder import Recording
from buildkit.project import environment as variables
from buildkit.project.layout import Layout
from buildkit.store.locks import locked
from buildkit.store.projects import Project

if TYPE_CHECKING:
    from buildkit.compile.shared import SharedSteps

_KEY_VERSION = 2  # Raise it when the same command and inputs would give other bytes.
# With these a step leaves files that the first release did not store.
_WRITES_ELSEWHERE = re.compile(r"-fmodule|keep|save-temps|-fdump|-Wp,-M|-gsplit-dwarf")
_GUESSED_PEAK = {NVCC: 1 << 30, GCC: 256 << 20}  # For a step with no recorded peak.


def sharing(
    project: Project, warn: Callable[[str], None], launcher: bool = False
) -> AbstractContextManager[SharedSteps | None]:
    """The shared cache, if BUILDKIT_REMOTE names one. Otherwise none of its code is imported."""
    if not os.environ.get("BUILDKIT_REMOTE", "").strip():
        return nullcontext()
    from buildkit.compile.shared_session import connected

    return connected(project, warn, launcher)


class Runner(StepContext):
    """Runs the steps of one project in one environment. Safe to share between threads."""

    def __init__(
        self,
        project: Project,
        layout: Layout,
        environment: Mapping[str, str],
        processes: Processes | None = None,
        jobs: int | None = None,
        shared: SharedSteps | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(project, layout, environment, processes, jobs, executor)
        self.shared = shared
        self.compilers = compilers.Compilers(self)

    def run_script(
        self,
        event: StepEvent,
        role: str = SCRIPT,
        around: Callable[[Recording], AbstractContextManager[object]] = nullcontext,
    ) -> Step:
        """Runs `event.command`, whatever it is, and observes it. Nothing is stored.

        `around` lasts while the command runs, and may add to the recording's environment.
        """
        from buildkit.observe.traced_step import under_tracer  # The launcher needs none of it.

        step = Step(event)
        event.started, started = time.time(), time.time_ns()
        with self.recording() as recording:
            command = under_tracer(recording, event.command)
            with self.budget.taking(0), around(recording):
                event.conclude(self.processes.run(command, event.cwd, recording.environment))
            seen = self.observer.observe(recording, role, started)
        step.programs, step.opened_once = list(seen.programs), seen.opened_once
        step.inputs = seen.inputs
        step.outputs = {name: self.output_digest(name) for name in seen.outputs}
        event.ended = time.time()
        return step

    def run(self, command: Command, expected_peak: int = 0, configure: Facts | None = None) -> Step:
        """A link's stamp gets `configure`: what CMake read to write the command."""
        configure = configure if configure and command.kind == LINK else {}
        source = self.layout.name(command.sources[0]) if command.sources else ""
        output = self.layout.name(command.output)
        step = Step(StepEvent(command.kind, source, output, command.argv, command.cwd))
        step.event.started = time.time()
        spelled = [self.layout.portable(command.cwd), *command.portable(self.layout)]
        given = [self.project.digests.file(path) for path in command.inputs]
        forced = self.environment.get(variables.REAL_PATHS) == "1"
        real_paths = forced or any(map(file_macro.may_open_files, command.sources))
        writes_more = bool(command.sources and _WRITES_ELSEWHERE.search(" ".join(spelled)))
        unusual = [real_paths, writes_more] if real_paths or writes_more else []
        key = documents.digest_value([_KEY_VERSION, spelled, given, configure, *unusual])
        differences: list[str] = []
        depfile = self.layout.name(command.depfile) if command.depfile else ""

        def step_read(path: str, digest: str | None) -> bool:
            seen = step.inputs.sources.get("file:" + self.layout.name(path))
            return digest == (seen or self.project.digests.file(path))

        with locked(self.project.store, key):
            if self.cache.restore(key, step) or (
                self.shared and self.shared.restore(self.cache, key, step, depfile)
            ):
                step.event.outcome = events.HIT
            else:
                from buildkit.compile.execution import Execution  # A hit needs none of it.

                read = {source: given[0] or ""} if given else {}
                last = misses.LastRun(self.cache, step, spelled, read)
                differences = last.differences(key)
                peak = expected_peak or last.peak or _GUESSED_PEAK[command.family]
                execution = Execution(self, self.compilers, command, spelled, step, configure)
                execution.run(given, peak, real_paths)
                killed = step.event.outcome == events.KILLED
                last.replace(2 * peak if killed else step.event.peak_memory)
                # The key names the given files as they were before we waited for our turn.
                same = all(map(step_read, command.inputs, given))
                if step.event.succeeded and not step.inputs.doubts and same and step.is_repeatable:
                    self.cache.save(key, step, step.depfile)
        precompiled.note_sources(self.project.store, step)
        if self.shared and step.entry:
            self.shared.offer(step.entry, output)
        # The key holds the text of these, so the stored result need not; the caller's facts do.
        read = {f"file:{self.layout.name(p)}": d for p, d in command.options_files.items()}
        setting = {
            f"env:{variables.REAL_PATHS}": variables.digest_of(
                self.environment, variables.REAL_PATHS
            )
        }
        step.inputs = Inputs({**read, **step.inputs.sources}, {**setting, **step.inputs.system})
        if not colours.are_wanted(command.arguments, self.in_terminal):
            step.event.stderr = colours.removed(step.event.stderr)
        step.event.ended = time.time()
        misses.count(self.cache, step, differences)
        return step
