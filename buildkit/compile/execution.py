"""One real run of a compiler or linker: recorded, cross-checked and stamped."""

from __future__ import annotations

import os
import time

from buildkit.base import documents
from buildkit.binary import elf, notes
from buildkit.binary.linked_stamps import read_just_made
from buildkit.compile import (
    colours,
    depfiles,
    file_macro,
    linking,
    precompiled,
    reproducible,
    stamping,
)
from buildkit.compile.cache import Step
from buildkit.compile.command import COMPILE, LINK, NVCC, Command
from buildkit.compile.compilers import Compilers
from buildkit.compile.context import StepContext
from buildkit.compile.nvcc.plan import may_replay, read_plan
from buildkit.compile.nvcc.replay import Replay
from buildkit.observe.facts import CHANGING, Facts, named
from buildkit.observe.observer import COMPILER, Observation
from buildkit.project.layout import is_generated, is_in_project, tidy

_APPENDING = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES")  # gcc adds to the file that they name.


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

    def run(self, given: list[str | None], expected_peak: int, real_paths: bool = False) -> None:
        """`given` has the digest of each of the command's inputs."""
        if self.command.kind != COMPILE:
            self.link_inputs.read(given)
        # A plain link needs no flags of ours, and its units name their own compilers.
        only_links = self.command.kind == LINK and not self.command.sources
        compiler = None if only_links else self.compilers.of(self.command)

        def record(real_paths: bool) -> Observation | None:
            if compiler is None:
                return self._record([], expected_peak)
            flags = reproducible.flags_for(self.command, self.layout, compiler, real_paths)
            return self._record(flags, expected_peak)

        guess = real_paths or self._may_need_real_paths()
        seen = record(guess)
        if seen and compiler and not real_paths:
            real_paths = self._header_needs_real_paths(seen, has_them=guess)
            if real_paths != guess:
                seen = record(real_paths)
        if seen is None:
            return
        self.step.inputs = seen.inputs
        products = self._products(seen)
        if self.step.event.output not in products:
            seen.inputs.sources[f"blind:it did not write {self.step.event.output}"] = ""
            return
        self.step.depfile = self._depfile_among(products)
        self.step.is_repeatable = not any(map(self.context.environment.get, _APPENDING))
        self._cross_check(seen)
        self._add_host_facts(
            seen, [name for name in products if name != self.step.depfile], real_paths
        )
        precompiled.add_their_sources(self.context.project.store, seen.inputs.sources)
        self._stamp(seen, compiler.version if compiler else "")
        self.step.outputs = {name: self.context.output_digest(name) for name in products}

    def _own_texts(self, seen: Observation) -> list[str]:
        return [
            name
            for name in named(seen.inputs.sources, "file")
            if (is_in_project(name) or is_generated(name)) and not name.endswith((".o", ".a"))
        ]

    def _may_need_real_paths(self) -> bool:
        command, name = self.command, self.layout.name
        if not command.sources or (command.kind == COMPILE and not command.makes_object):
            return False
        own = [f for f in command.folders if is_in_project(name(f)) or is_generated(name(f))]
        return file_macro.may_include_such(command.sources, own)

    def _header_needs_real_paths(self, seen: Observation, has_them: bool) -> bool:
        """An output that holds no path is the same either way, so it stays as it is."""
        names = self._own_texts(seen)
        texts = (self.layout.path(name) for name in names if not precompiled.is_one(name))
        return any(map(file_macro.may_open_files, texts)) and (
            has_them or file_macro.holds_mapped_path(self.command.output, names)
        )

    def _record(self, flags: list[str], peak: int) -> Observation | None:
        command, context, event = self.command, self.context, self.step.event
        ignored = [n for n in map(self.layout.name, command.options_files) if is_generated(n)]
        started = time.time_ns()
        with context.recording() as recording:
            environment, replay = recording.environment, None
            flags = [*flags, *reproducible.flags_for_temporaries(command, recording.scratch)]
            argv = [*command.program, *flags, *command.given]
            note_path = f"{recording.scratch}/buildkit-note.o"
            if command.kind == LINK and (note := self.link_inputs.note_object(self.configure)):
                documents.write_bytes(note_path, note)
                argv += ["-Xlinker", note_path]
            if command.family != NVCC and command.sources:
                # A wrapper may take the last word for the source, so it goes there only to win.
                is_contested = any(map(colours.FLAG.fullmatch, command.arguments))
                argv.insert(len(argv) if is_contested else len(command.program), colours.ALWAYS)
            if may_replay(command, environment):
                asked = [*command.without_threads(argv), "--dryrun"]
                dryrun = context.processes.run(asked, command.cwd, environment)
                if dryrun.status == 0 and (plan := read_plan(dryrun.stderr)):
                    replay = Replay(context, command, plan, environment, peak)
                    ignored += replay.passes.ignored
            if replay:
                event.conclude(replay.run(event))
            else:
                event.conclude(context.run_pass(argv, command.cwd, environment, peak))
            self.step.seconds = (time.time_ns() - started) / 1e9
            seen = context.observer.observe(recording, COMPILER, started, ignored)
        if command.kind == LINK and any("--dependency-file" in word for word in command.arguments):
            others = (self.layout.path(name) for name in seen.outputs if name != event.output)
            linking.unlist_note(others, note_path)
        for part in replay.seen if replay else ():
            seen.add(part)
        if not event.succeeded:
            self.step.inputs = seen.inputs  # A script may decide by a failed trial.
            return None
        if replay and replay.plan.depfile:
            seen.outputs.append(self.layout.name(command.absolute(replay.plan.depfile)))
        return seen

    def _products(self, seen: Observation) -> list[str]:
        """Every file that the step left, but for a log that a wrapper script keeps."""
        natures = (
            self.context.observer.nature(self.layout.path(name), digest)
            for name, digest in seen.programs.items()
        )
        scripts = os.fsdecode(b"".join(script for _, script in natures))
        used = (value for name, value in self.context.environment.items() if name in scripts)
        said = "\n".join([scripts, *used])

        def is_log(name: str) -> bool:
            leaf = os.path.basename(name)
            is_asked_for = any(word.endswith(leaf) for word in self.command.arguments)
            return leaf in said and not is_asked_for and name != self.step.event.output

        written = (name for name in set(seen.outputs) if os.path.isfile(self.layout.path(name)))
        return sorted(name for name in written if not is_log(name))

    def _depfile_among(self, products: list[str]) -> str:
        """There are many ways to ask for one, so it is known by its content."""
        if self.command.depfile and (usual := self.layout.name(self.command.depfile)) in products:
            return usual
        for name in products if self.command.sources else ():
            with open(self.layout.path(name), "rb") as file:
                head = file.read(4096)
            listed = [] if b"\0" in head else depfiles.prerequisites(os.fsdecode(head))
            if b": " in head and self.command.sources[0] in map(self.command.absolute, listed[:2]):
                return name
        return ""

    def _cross_check(self, seen: Observation) -> None:
        """The compiler's own list must hold nothing that the recorder missed."""
        sources, system = seen.inputs.sources, seen.inputs.system
        for path, digest in self.command.options_files.items():
            if self.context.project.digests.file(path) != digest:
                sources[f"file:{self.layout.name(path)}"] = CHANGING
        listed = list(self.command.sources)
        lists_unread = any(map(precompiled.is_one, named(sources, "file")))
        if self.command.kind == COMPILE and self.step.depfile:
            text = os.fsdecode(documents.read_bytes(self.layout.path(self.step.depfile)))
            listed += [] if lists_unread else depfiles.prerequisites(text)
        for word in listed:
            if f"file:{word}" in system:
                continue
            fact = "file:" + self.layout.name(path := self.command.absolute(word))
            # A #line directive or an odd character can put a name there that was never a file.
            if fact not in sources and fact not in system and os.path.isfile(path):
                sources[f"blind:the recorder did not see it read {fact[5:]}"] = ""

    def _add_host_facts(self, seen: Observation, products: list[str], real_paths: bool) -> None:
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
        embeds = reproducible.embeds_folder(command, self.layout, flags)
        embeds |= real_paths and (command.family == NVCC or "-flto" in flags)  # Compressed.
        if embeds or self._names_folder(seen, products):
            needed += ["host:folder"]
        seen.inputs.system.update((fact, now.value(fact)) for fact in needed)

    def _names_folder(self, seen: Observation, products: list[str]) -> bool:
        """Whether this folder is spelled out in the command, a text that it read, or an output."""
        if self.layout.mentioned_in(os.fsencode("\0".join(self.spelled))):
            return True
        texts = list(map(self.layout.path, self._own_texts(seen)))
        texts = [path for path in texts if tidy(path) not in self.command.options_files]
        folders = [os.fsencode(f) for f in self.layout.folders if f]
        for path in (*texts, *map(self.layout.path, products)):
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
