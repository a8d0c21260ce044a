"""Runs steps so that each gives what it would give from nothing, and none is run twice.

A step is found in the store by its command and the files that the command names. A result found
there is used only while every fact that was observed when it ran still holds. Otherwise the step
runs under the recorder, holding a lock on its key, and is stamped and stored. A step whose inputs
are in doubt (it was edited meanwhile, or ran a program that we cannot see into) is never stored.
"""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Mapping
from functools import cached_property

from buildkit import documents
from buildkit.binary import elf, notes
from buildkit.binary.contents import read_if_binary
from buildkit.compile import depfiles, events, linking, reproducible, stamping
from buildkit.compile.cache import Step, StepCache
from buildkit.compile.command import COMPILE, LINK, NVCC, Command
from buildkit.compile.events import StepEvent
from buildkit.compile.processes import Finished, MemoryBudget, Processes
from buildkit.inputs import host
from buildkit.inputs.facts import CHANGING, Inputs, named
from buildkit.inputs.layout import Layout, is_generated, is_in_project, tidy
from buildkit.inputs.observe import COMPILER, SCRIPT, Observation, Observer
from buildkit.inputs.recorder import Recording, recorder_library
from buildkit.store.locks import locked
from buildkit.store.projects import Project

_KEY_VERSION = 1  # Raise it when the same command and inputs would give other bytes.
_GUESSED_PEAK = {NVCC: 1 << 30}


class Runner:
    """Runs the steps of one project in one environment. Safe to share between threads."""

    def __init__(
        self,
        project: Project,
        layout: Layout,
        environment: Mapping[str, str],
        processes: Processes | None = None,
        memory: int | None = None,
    ) -> None:
        self.project, self.layout, self.environment = project, layout, environment
        self.processes = processes or Processes()
        self.cache = StepCache(project, layout, environment)
        self.observer = Observer(layout, project.digests)
        self._memory = MemoryBudget(host.usable_memory() if memory is None else memory)
        self._compilers: dict[str, reproducible.Compiler] = {}

    @cached_property
    def _library(self) -> str:
        return recorder_library(self.project.store.path("tools"))

    def recording(self) -> Recording:
        return Recording(self._library, self.environment, self.processes.scratch)

    def compiler(self, command: Command) -> reproducible.Compiler:
        name = command.program[-1]
        if name not in self._compilers:
            self._compilers[name] = reproducible.Compiler(command, self.processes, self.environment)
        return self._compilers[name]

    def run_script(self, event: StepEvent, role: str = SCRIPT) -> Step:
        """Runs `event.command`, whatever it is, and observes it. Nothing is stored."""
        step = Step(event)
        event.started, started = time.time(), time.time_ns()
        with self.recording() as recording:
            _report(event, self.processes.run(event.command, event.cwd, recording.environment))
            seen = self.observer.observe(recording, role, started)
        step.inputs = seen.inputs
        step.outputs = {name: self.output_digest(name) for name in seen.outputs}
        event.ended = time.time()
        return step

    def output_digest(self, name: str) -> str:
        path = self.layout.path(name)
        if os.path.islink(path):
            return "-> " + os.readlink(path)
        return self.project.digests.file(path) or ""

    def run(self, command: Command, expected_peak: int = 0) -> Step:
        source = self.layout.name(command.sources[0]) if command.sources else ""
        output = self.layout.name(command.output)
        step = Step(StepEvent(command.kind, source, output, command.argv, command.cwd))
        step.event.started = time.time()
        spelled = [self.layout.portable(command.cwd), *command.portable(self.layout)]
        given = [self.project.digests.file(path) for path in command.inputs]
        key = documents.digest_value([_KEY_VERSION, spelled, given])
        with locked(self.project.store, key):
            if self.cache.restore(key, step):
                step.event.outcome = events.HIT
            else:
                with self._memory.taking(expected_peak or _GUESSED_PEAK.get(command.family, 0)):
                    step.event.started = time.time()
                    _Execution(self, command, spelled, step).run()
                # The key names the given files as they were before we waited for our turn.
                same = given == [self.project.digests.file(path) for path in command.inputs]
                if step.event.succeeded and not step.inputs.doubts and same:
                    depfile = self.layout.name(command.depfile) if command.depfile else ""
                    self.cache.save(key, step, depfile)
        # The key holds the text of these, so the stored result need not; the caller's facts do.
        read = {f"file:{self.layout.name(p)}": d for p, d in command.options_files.items()}
        step.inputs = Inputs({**read, **step.inputs.sources}, step.inputs.system)
        step.event.ended = time.time()
        return step


def _report(event: StepEvent, finished: Finished) -> None:
    event.status, event.peak_memory = finished.status, finished.peak
    event.stdout, event.stderr = finished.stdout, finished.stderr
    if finished.status != 0:
        event.outcome = events.KILLED if finished.killed else events.FAILED


class _Execution:
    """One real run of a compiler or linker."""

    def __init__(self, runner: Runner, command: Command, spelled: list[str], step: Step) -> None:
        self.runner, self.layout = runner, runner.layout
        self.command, self.spelled, self.step = command, spelled, step
        self.link_inputs = linking.LinkInputs(command)

    def run(self) -> None:
        command, runner, event = self.command, self.runner, self.step.event
        compiler = runner.compiler(command)
        flags = reproducible.flags_for(command, self.layout, compiler)
        argv = [*command.program, *flags, *command.given]
        documents.discard(command.output)
        started = time.time_ns()
        with runner.recording() as recording:
            note = self.link_inputs.note_object() if command.kind == LINK else None
            if note:
                documents.write_bytes(path := f"{recording.scratch}/buildkit-note.o", note)
                argv += ["-Xlinker", path]
            _report(event, runner.processes.run(argv, command.cwd, recording.environment))
            if not event.succeeded:
                return
            ignored = [n for n in map(self.layout.name, command.options_files) if is_generated(n)]
            seen = runner.observer.observe(recording, COMPILER, started, ignored)
        self.step.inputs = seen.inputs
        if not os.path.isfile(command.output):
            seen.inputs.sources[f"blind:it did not write {event.output}"] = ""
            return
        self._cross_check(seen)
        self._add_host_facts(seen)
        self._stamp(seen, compiler.version)
        for name in {event.output, *filter(self._is_product, seen.outputs)}:
            self.step.outputs[name] = runner.output_digest(name)

    def _is_product(self, name: str) -> bool:
        """Whether a written file belongs to the result, unlike a log that a wrapper keeps."""
        beside = name.startswith(os.path.splitext(self.step.event.output)[0] + ".")
        leaf = os.path.basename(name)
        return beside or any(word.endswith(leaf) for word in self.command.arguments)

    def _cross_check(self, seen: Observation) -> None:
        """The compiler's own list must hold nothing that the recorder missed."""
        sources, system = seen.inputs.sources, seen.inputs.system
        for path, digest in self.command.options_files.items():
            if self.runner.project.digests.file(path) != digest:
                sources[f"file:{self.layout.name(path)}"] = CHANGING
        listed = list(self.command.sources)
        precompiled = any(fact.endswith((".gch", ".pch")) for fact in named(sources, "file"))
        if self.command.kind == COMPILE and os.path.isfile(self.command.depfile):
            text = os.fsdecode(documents.read_bytes(self.command.depfile))
            listed += [] if precompiled else depfiles.prerequisites(text)
        for word in listed:
            if f"file:{word}" in system:
                continue
            fact = "file:" + self.layout.name(path := self.command.absolute(word))
            # A #line directive or an odd character can put a name there that was never a file.
            if fact not in sources and fact not in system and os.path.isfile(path):
                sources[f"blind:the recorder did not see it read {fact[5:]}"] = ""

    def _add_host_facts(self, seen: Observation) -> None:
        command, now = self.command, self.runner.cache.sources_now()
        appended = [
            self.runner.environment.get(f"NVCC_{x}_FLAGS", "") for x in ("PREPEND", "APPEND")
        ]
        flags = " ".join([*command.arguments, *(appended if command.family == NVCC else ())])
        needed = []
        if "=native" in flags or " native" in flags:
            needed += ["host:cpu", "host:gpu"] if command.family == NVCC else ["host:cpu"]
        if reproducible.embeds_folder(command, self.layout, flags) or self._names_folder(seen):
            needed += ["host:folder"]
        seen.inputs.system.update((fact, now.value(fact)) for fact in needed)

    def _names_folder(self, seen: Observation) -> bool:
        """Whether this folder is spelled out in the command, a text that it read, or its output."""
        if self.layout.mentioned_in(os.fsencode("\0".join(self.spelled))):
            return True
        texts = [
            self.layout.path(name)
            for name in named(seen.inputs.sources, "file")
            if (is_in_project(name) or is_generated(name)) and not name.endswith((".o", ".a"))
        ]
        texts = [path for path in texts if tidy(path) not in self.command.options_files]
        folders = [os.fsencode(f) for f in (self.layout.root, self.layout.tree) if f]
        for path in (*texts, self.command.output):
            try:
                data: bytes | mmap.mmap = elf.load(path)
            except (OSError, elf.FormatError):
                return True
            if any(data.find(folder) >= 0 for folder in folders):
                return True
        return False

    def _stamp(self, seen: Observation, compiler: str) -> None:
        command, output = self.command, self.command.output
        spelled = documents.digest_value(self.spelled)
        stamp = stamping.describe(seen, self.step.event.source, spelled, compiler)
        if command.kind == LINK:
            if linked := read_if_binary(output):
                stamp = self.link_inputs.without_stamped(stamp, self.layout, linked)
                linking.fill(linked, stamp, self.runner.project.digests.file(output) or "")
        elif command.kind != COMPILE or command.makes_object:
            if command.kind != COMPILE:
                stamp = self.link_inputs.without_stamped(stamp, self.layout, None)
            if stamping.stamp_object(output, notes.Stamp(stamp)):
                self.step.stamp = stamp["digest"]
