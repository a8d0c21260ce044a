"""One real run of a compiler or linker: recorded, cross-checked and stamped."""

from __future__ import annotations

import os
import time

from buildkit.base import documents
from buildkit.binary import elf, notes
from buildkit.binary.linked_stamps import read_just_made
from buildkit.compile import depfiles, linking, reproducible, stamping
from buildkit.compile.cache import Step
from buildkit.compile.command import COMPILE, LINK, NVCC, Command
from buildkit.compile.compilers import Compilers
from buildkit.compile.context import StepContext
from buildkit.compile.nvcc.plan import may_replay, read_plan
from buildkit.compile.nvcc.replay import Replay
from buildkit.observe.facts import CHANGING, Facts, named
from buildkit.observe.observer import COMPILER, Observation
from buildkit.project.layout import is_generated, is_in_project, tidy


class Execution:
    """`spelled` is the command as it stands in the step's key. `configure` goes in its stamp."""

    def __init__(
        self,
        context: StepContext,
        compilers: Compilers,
        command: Command,
        spelled: list[str],
        step: Step,
        configure: Facts,
    ) -> None:
        self.context, self.layout, self.compilers = context, context.layout, compilers
        self.command, self.spelled, self.step, self.configure = command, spelled, step, configure
        self.link_inputs = linking.LinkInputs(command, context.project)

    def run(self, given: list[str | None], expected_peak: int) -> None:
        """`given` has the digest of each of the command's inputs."""
        if self.command.kind != COMPILE:
            self.link_inputs.read(given)
        # A plain link needs no flags of ours, and its units name their own compilers.
        only_links = self.command.kind == LINK and not self.command.sources
        compiler = None if only_links else self.compilers.of(self.command)
        flags = reproducible.flags_for(self.command, self.layout, compiler) if compiler else []
        documents.discard(self.command.output)
        seen = self._record(flags, expected_peak)
        if seen is None:
            return
        self.step.inputs = seen.inputs
        if not os.path.isfile(self.command.output):
            seen.inputs.sources[f"blind:it did not write {self.step.event.output}"] = ""
            return
        self._cross_check(seen)
        self._add_host_facts(seen)
        self._stamp(seen, compiler.version if compiler else "")
        products = [self.command.output, self.command.depfile]
        products = [self.layout.name(path) for path in products if os.path.isfile(path)]
        for name in {*products, *filter(self._is_product, seen.outputs)}:
            self.step.outputs[name] = self.context.output_digest(name)

    def _record(self, flags: list[str], peak: int) -> Observation | None:
        command, context, event = self.command, self.context, self.step.event
        ignored = [n for n in map(self.layout.name, command.options_files) if is_generated(n)]
        started = time.time_ns()
        with context.recording() as recording:
            environment, replay = recording.environment, None
            flags = [*flags, *reproducible.flags_for_temporaries(command, recording.scratch)]
            argv = [*command.program, *flags, *command.given]
            if command.kind == LINK and (note := self.link_inputs.note_object(self.configure)):
                documents.write_bytes(path := f"{recording.scratch}/buildkit-note.o", note)
                argv += ["-Xlinker", path]
            if may_replay(command, environment):
                dryrun = context.processes.run([*argv, "--dryrun"], command.cwd, environment)
                if dryrun.status == 0 and (plan := read_plan(dryrun.stderr)):
                    replay = Replay(context, command, plan, environment, peak)
                    ignored += replay.passes.ignored
            if replay:
                event.conclude(replay.run(event))
            else:
                with context.budget.taking(peak):
                    event.conclude(context.processes.run(argv, command.cwd, environment))
            if not event.succeeded:
                return None
            seen = context.observer.observe(recording, COMPILER, started, ignored)
        for part in replay.seen if replay else ():
            seen.add(part)
        return seen

    def _is_product(self, name: str) -> bool:
        """Whether a written file belongs to the result, unlike a log that a wrapper keeps."""
        beside = name.startswith(os.path.splitext(self.step.event.output)[0] + ".")
        leaf = os.path.basename(name)
        return beside or any(word.endswith(leaf) for word in self.command.arguments)

    def _cross_check(self, seen: Observation) -> None:
        """The compiler's own list must hold nothing that the recorder missed."""
        sources, system = seen.inputs.sources, seen.inputs.system
        for path, digest in self.command.options_files.items():
            if self.context.project.digests.file(path) != digest:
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
        command, now = self.command, self.context.cache.sources_now()
        appended = [
            self.context.environment.get(f"NVCC_{x}_FLAGS", "") for x in ("PREPEND", "APPEND")
        ]
        flags = " ".join([*command.arguments, *(appended if command.family == NVCC else ())])
        for name, digest in seen.programs.items():  # A wrapper script may add flags of its own.
            flags += " " + os.fsdecode(
                self.context.observer.nature(self.layout.path(name), digest)[1]
            )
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
                data = elf.load(path)
            except (OSError, elf.FormatError):
                return True
            if any(data.find(folder) >= 0 for folder in folders):
                return True
        return False

    def _stamp(self, seen: Observation, compiler: str) -> None:
        command, output = self.command, self.command.output
        spelled = documents.digest_value(self.spelled)
        stamp = stamping.describe(seen, self.step.event.source, spelled, compiler, self.configure)
        if command.kind == LINK:
            if linked := read_just_made(output):
                stamp = self.link_inputs.without_stamped(stamp, self.layout, linked)
                linking.fill(linked, stamp, self.context.project.digests.file(output) or "")
        elif command.kind != COMPILE or command.makes_object:
            if command.kind != COMPILE:
                stamp = self.link_inputs.without_stamped(stamp, self.layout, None)
            if stamping.stamp_object(output, notes.Stamp(stamp)):
                self.step.stamp = stamp["digest"]
