"""Derives from one run's history what each file that it left was made from, for the journal.

A file rests on what its writer had read when it wrote, and on what its planners had read when they
started it: make, cargo, a shell or setup.py, and each process whose output or status those took. So
a process becomes a chain of steps, cut wherever it starts a child or writes a file.
"""

from __future__ import annotations

import functools
import os
import time
from bisect import bisect_left
from collections.abc import Container, Iterator

from buildkit.base.documents import Document
from buildkit.binary.contents import read_if_binary
from buildkit.drivers.run.file_history import FileHistory, Input, Version
from buildkit.drivers.run.outputs import describe_output
from buildkit.drivers.run.process_facts import Gathered, ProcessFacts, asks_git
from buildkit.drivers.run.whole_folders import WholeFolders, fillers
from buildkit.observe import steps
from buildkit.observe.facts import merge, named, without_implied
from buildkit.observe.steps import Output, Step
from buildkit.observe.trace import Process
from buildkit.project import environment as variables
from buildkit.project.foreign_files import looks_native
from buildkit.project.layout import is_within
from buildkit.project.root import with_parents
from buildkit.project.system_folders import is_installed, is_packaged
from buildkit.store.journal import Journal
from buildkit.tools import planners

END = 1 << 62


class Derivation:
    """`withdrawn` has the files that we took away or aged before the tools looked at them."""

    def __init__(
        self, journal: Journal, history: FileHistory, command: str, withdrawn: Container[str]
    ) -> None:
        self.journal, self.history, self.command = journal, history, command
        self.withdrawn, self.root = withdrawn, journal.project.root
        self.outputs: dict[str, Output] = {}
        self.configures: dict[Process, str] = {}  # Each with the tree that it configured.
        self._before = {path: each["digest"] for path, each in journal.files.items()}
        self._prefix = f"{time.time_ns() >> 16:x}-"
        self._ids: dict[object, str] = {}
        self._unmade: list[tuple[str, Process, int, int, Version | None]] = []
        self._cuts = functools.cache(self._cuts_of)
        self._planner = functools.cache(self._planner_of)
        self._is_prebuilt = functools.cache(self._is_foreign_binary)
        self._tables: dict[int, str] = {}
        self._writes: dict[Process, list[int]] = {}
        self._has_left_files: set[Process] = set()
        # How many inputs each process had when it last wrote to a wheel.
        self._packed = {
            writer: history.count_before(writer, when)
            for version in history.versions
            for writer, when in (version.writers.items() if version.path.endswith(".whl") else ())
        }

    def derive(self, started: int, failed: bool, unwanted: Container[str]) -> None:
        history, journal = self.history, self.journal
        for path, version in history.written.items():
            if (
                not version.step
                and path not in unwanted
                and (output := self._output(path, version))
            ):
                self.outputs[path] = output
                for writer in version.writers:
                    self._has_left_files.update((writer, *writer.ancestors()))
                    if path.endswith(planners.TREE_RULES) and _only_configures(writer, path):
                        self.configures[writer] = os.path.dirname(path).removesuffix("/CMakeFiles")
        for version in history.versions:
            if version.is_read or version.path in self.outputs or version.base:
                for each in filter(None, (version, version.base)):
                    for writer, when in each.writers.items():
                        self._writes.setdefault(writer, []).append(when)
        for writer, when in (each for writers in history.pipes.values() for each in writers):
            self._writes.setdefault(writer, []).append(when)
        journal.folders |= set(filter(os.path.isdir, history.folders))
        journal.files.update(self.outputs)
        self.facts = ProcessFacts(history, journal, self.withdrawn, started)
        whole = WholeFolders(history)
        for path, output in self.outputs.items():
            output["step"] = self._maker(history.written[path]) or ""
            if folder := whole.around(history.written[path]):
                output["folder"] = folder
        self._fillers = fillers(
            output
            for path, output in journal.files.items()
            if path in self.outputs or not (path in self.withdrawn or output.get("is_left_over"))
        )
        self.finish()
        for path, output in list(self.outputs.items()):
            self._settle(path, output, failed)

    def _output(self, path: str, version: Version) -> Output | None:
        writers = [each.program for each in version.writers]
        if planners.holds_choices(path) or "/.git/" in path or any(map(_fetches, version.writers)):
            return None
        is_note = writers and all(planners.is_note(program, path) for program in writers)
        if is_note and not (writers == ["cargo"] and looks_native(path)):
            return None
        launch = next((self.history.launches.get(each) for each in version.writers), None)
        is_answer = os.path.isdir(path) and not os.path.islink(path)
        output = describe_output(path, self.journal.project.digests, launch, is_answer)
        if output and is_packaged(path.removeprefix(self.root)) and "fingerprint" not in output:
            return None  # Installed along with ours.
        return output

    def _settle(self, path: str, output: Output, failed: bool) -> None:
        version, history = self.history.written[path], self.history
        if not output["step"]:  # A tracker's own copy is as good as the file that it copied.
            same = (
                each for each in self.journal.files.values() if each["digest"] == output["digest"]
            )
            output["step"] = next((each["step"] for each in same if each["step"]), "")
        if not output["step"]:
            del self.outputs[path], self.journal.files[path]
            return
        askers = history.sought.get(path, {}).keys() - version.writers.keys()
        namesakes = history.namesakes_read(version)
        # A log may be read back too, but not as a staged copy or to decide the next step.
        starts = (child.started for writer in version.writers for child in writer.children)
        is_reused = version.read_back and (namesakes or max(starts, default=0) > version.read_back)
        if output["digest"] in map(history.now.digests.file, namesakes):
            output["is_copy"] = True
        if version.is_read or is_reused or any(each.children for each in askers):
            output["is_used"] = True
        if any(map(self._is_configuring, version.writers)):
            output["is_rules"] = True
        if path in history.edited:
            output["is_edited"] = True
        if failed and any(each.last.status != 0 and not each.children for each in version.writers):
            step = self.journal.steps[output["step"]]
            step.setdefault("sources", {})[f"blind:{step['label']} failed as it made {path}"] = ""

    def _is_configuring(self, process: Process) -> bool:
        return any(each in self.configures for each in (process, *process.ancestors()))

    # Naming steps. A step is filled in later, since steps can rest on one another in a circle.

    def step_at(self, process: Process, when: int = END) -> str:
        """The step that holds all that `process` knew by then."""
        return self._step_with(process, self.history.count_before(process, when))

    def _step_with(self, process: Process, count: int) -> str:
        cuts = self._cuts(process)
        at = min(bisect_left(cuts, count), len(cuts) - 1)
        return self._name((process, at), process, cuts[at - 1] if at else 0, cuts[at], None)

    def is_new(self, step: str) -> bool:
        return step.startswith(self._prefix)

    def _name(
        self, key: object, process: Process, low: int, high: int, only: Version | None
    ) -> str:
        if key not in self._ids:
            self._ids[key] = name = f"{self._prefix}{len(self._ids)}"
            self._unmade.append((name, process, low, high, only))
        return self._ids[key]

    def _cuts_of(self, process: Process) -> list[int]:
        is_whole = not process.children or process.program in planners.TRACKERS
        times = [each.started for each in process.children] + self._writes.get(process, [])
        times = [END] if is_whole or process in self.configures else [*times, END]
        return sorted({self.history.count_before(process, each) for each in times} - {0}) or [0]

    def _maker(self, version: Version) -> str | None:
        """None for a file that only a tracker wrote, from its rules."""
        if version.step or version in self._ids:
            return version.step or self._ids[version]
        writers = {p: t for p, t in version.writers.items() if p.program not in planners.TRACKERS}
        base = self._maker(version.base) if version.base and self._counts(version.base) else None
        if not writers:
            return base
        last = max(writers, key=writers.__getitem__)
        starters = {each for each in last.ancestors() if writers.get(each, END) < last.started}
        parts = [self._part(version, p, t) for p, t in writers.items() if p not in starters]
        parts += [*filter(None, [base]), *self._same_recipe(version, last)]
        parts += self._same_edge(version, last)
        name = parts[0]
        if len(set(parts)) > 1:
            name = f"{self._prefix}{len(self._ids)}"
            self.journal.steps[name] = {**self._head(last), "needs": sorted(set(parts))}
        self._ids[version] = name
        return name

    def _counts(self, version: Version) -> bool:
        """Whether content from an earlier run that was then replaced or added to still matters."""
        earlier = self.journal.files.get(version.path, {})
        is_log = not earlier.get("is_used") and not earlier.get("kind")
        return not version.step or not (is_log or version.path in self.withdrawn)

    def _part(self, version: Version, writer: Process, when: int) -> str:
        """A copy of one binary does not rest on the others that the same process copied."""
        inputs, output = self.history.inputs[writer], self.outputs.get(version.path, {})
        if not output.get("kind") or writer in self.history.launches:
            return self.step_at(writer, when)
        read = [
            (at, each.version) for at, each in enumerate(inputs) if self._is_binary(each.version)
        ]
        if len({v for _, v in read}) > 1:
            for _, original in read:
                if (
                    original
                    and original is not version
                    and self._digest(original) == output["digest"]
                ):
                    high = self.history.count_before(writer, when)
                    low = max((cut for cut in self._cuts(writer) if cut <= read[0][0]), default=0)
                    return self._name((version, writer), writer, low, high, original)
        return self.step_at(writer, when)

    def _is_binary(self, version: Version | None) -> bool:
        return bool(
            version and self.journal.files.get(version.path, {}).get("kind") in steps.BINARIES
        )

    def _digest(self, version: Version) -> str | None:
        """None unless it is what the run left there."""
        is_last = self.history.version_at(version.path) is version
        return self.journal.files.get(version.path, {}).get("digest") if is_last else None

    def _same_recipe(self, version: Version, writer: Process) -> Iterator[str]:
        """A stamp file stands for what its recipe wrote besides, which make knows nothing of."""
        asked = self.history.sought.get(version.path, {})
        make = next((each for each in writer.ancestors() if each.program == "make"), None)
        if (
            make not in asked
            or version.is_read
            or self.outputs.get(version.path, {}).get("kind") != ""
        ):
            return
        for path in self.outputs:
            other = self.history.written[path]
            is_aside = self.history.sought.get(path, {}).get(make, END) > min(
                other.writers.values(), default=0
            )
            for each, when in other.writers.items() if is_aside else ():
                if asked[make] < when < writer.started and each not in self.history.launches:
                    yield self.step_at(each, when)

    def _same_edge(self, version: Version, writer: Process) -> Iterator[str]:
        """Likewise for Ninja, which runs each edge in a shell: as for ExternalProject's steps."""
        is_stamp = self.outputs.get(version.path, {}).get("digest") == steps.STAMP_FILE
        above = (writer, *writer.ancestors()) if is_stamp else ()
        shell = next((p for p in above if p.parent and p.parent.image.program == "ninja"), None)
        if shell and shell.parent in self.history.sought.get(version.path, {}):
            for each in shell.with_descendants():
                if each in self._has_left_files and each.ended < version.writers[writer]:
                    yield self.step_at(each)

    # Filling them in.

    def finish(self) -> None:
        while self._unmade:
            name, process, low, high, only = self._unmade.pop()
            self.journal.steps[name] = self._step(process, low, high, only)

    def variables_of(self, process: Process) -> str:
        if id(process.environment) not in self._tables:
            table = self.journal.add_table(variables.digests_of_each(process.environment))
            self._tables[id(process.environment)] = table
        return self._tables[id(process.environment)]

    def _planner_of(self, process: Process) -> list[str]:
        above = list(process.ancestors()) or [process]
        likeliest = (p for p in above if p.program in (*planners.SCHEDULERS, "python"))
        planner = next(likeliest, above[-1])
        return [planner.program, planner.cwd, self.variables_of(planner)]

    def _head(self, process: Process) -> Step:
        launch = self.history.launches.get(process)
        step: Step = {"command": self.command, "kind": steps.COMMAND, "label": process.program}
        if process in self.configures:
            step["kind"] = steps.CONFIGURE
        if launch:
            step["kind"] = steps.COMPILE if launch["kind"] == steps.COMPILE else steps.LINK
            step["label"] = launch["source"] or launch["output"]
            step["tree"], step["stamp"] = launch["tree"] or "", launch["stamp"]
        if launch:
            step["argv"] = launch["command"]
        step["cwd"] = process.cwd
        step["planner"] = self._planner(process)
        return step

    def _step(self, process: Process, low: int, high: int, only: Version | None) -> Step:
        step, found = self._head(process), Gathered()
        taken = self.history.inputs[process]
        if low:
            step["after"] = self._step_with(process, low)
        elif parent := process.parent:
            step["after"] = self.step_at(parent, process.started)
            if parent.program in planners.TRACKERS:
                step["is_tracked"] = True
        if asks_git(process):
            found.add(self.facts.answer_of(process))
            low = high
        needs: set[str] = set()
        for each in taken[low:high]:
            if not process.children and each.text and self._is_overtaken(process, each):
                found.add({f"blind:the build edited {each.text} after it had read it": ""})
            if each.version is None:
                needs.update(self._flows(process, each))
                self.facts.add(process, each, found)
            elif not (only and self._is_binary(each.version) and each.version is not only):
                self._add_built(process, each, each.version, step, needs, found)
        if launch := self.history.launches.get(process):
            built = {
                each.text for each in taken if each.version and each.version.path in self.journal
            }
            found.add(self.facts.of_launch(launch["sources"], built))
            found.add(launch["system"], is_system=True)
            needs.update(self._might_have_supplied(launch))
        if low < self._packed.get(process, 0) <= high:
            found.add(self.facts.of_wheel(process))
        if needs:
            step["needs"] = sorted(needs)
        self._add_facts(step, found)
        return step

    def _might_have_supplied(self, launch: Document) -> Iterator[str]:
        """The steps that filled a folder in which a compiler sought a file in vain."""
        for name in named(launch["sources"], "absent") if self._fillers else ():
            for folder in with_parents(self.history.real(self.history.now.layout.path(name))):
                if not any(is_within(path, folder) for path in launch["outputs"]):
                    yield from self._fillers.get(folder, ())

    def _is_overtaken(self, process: Process, taken: Input) -> bool:
        if taken.kind != "r" or process in self.history.launches:
            return False  # The launcher hashes what a compiler read at once.
        path = self.history.real(taken.text)
        is_text = self.outputs.get(path, {}).get("kind") == steps.OTHER
        is_other = is_text and self.outputs[path]["digest"] != self._before.get(path)
        return is_other and self.history.is_edited_after(process, taken)

    def _add_built(
        self,
        process: Process,
        taken: Input,
        version: Version,
        step: Step,
        needs: set[str],
        found: Gathered,
    ) -> None:
        path, history = version.path, self.history
        last = history.version_at(path)
        plans = any(child.started > taken.time for child in process.children)
        is_rules = plans and not self._is_binary(version) and process.program != "rustc"
        if last and last is not version and process not in last.writers and is_rules:
            version = last  # make and Ninja read their rules again after they have remade them.
        if version is last and path not in self.journal.files:
            if not planners.is_note(process.program, path) and self._is_as_source(version):
                self.facts.add(process, taken, found)
            return
        if (version is not last and not self._counts(version)) or not (
            maker := self._maker(version)
        ):
            return
        if output := self.journal.files.get(path):
            output["is_used"] = True
            if is_rules and process.program in planners.SCHEDULERS:
                output["is_rules"] = True
        if digest := self._digest(version):
            step.setdefault("made_from", {})[path] = [digest, maker]
        else:
            needs.add(maker)
        if taken.text != path and os.path.islink(taken.text) and taken.text not in self.journal:
            self.facts.add(process, taken._replace(kind="l"), found)
        is_own_program = process.is_child_of("cargo") and self._is_binary(version)
        if is_own_program and planners.script_folder(process.environment, is_script=True):
            step.setdefault("script", maker)

    @staticmethod
    def _is_as_source(version: Version) -> bool:
        return not any(
            each.program in planners.TRACKERS for each in version.writers
        ) or planners.holds_choices(version.path)

    def _flows(self, process: Process, taken: Input) -> Iterator[str]:
        """The steps whose status or output a process took."""
        if taken.child and self._steers(taken.child):
            yield self.step_at(taken.child.last)
        if taken.kind == steps.ANSWER:
            ours = set(process.with_descendants())
            made = (self.history.written[path] for path in self.outputs if path != taken.text)
            yield from filter(
                None, (self._maker(v) for v in made if not ours.isdisjoint(v.writers))
            )
        if taken.kind == "i" and process.program not in planners.TRACKERS:
            for writer, when in self.history.pipes.get(taken.text, ()):
                is_message = writer in self.history.launches and writer in self._has_left_files
                is_above = writer.program in planners.SCHEDULERS and writer in process.ancestors()
                if writer is not process and not is_message and not is_above:
                    yield self.step_at(writer, when)

    def _steers(self, child: Process) -> bool:
        """A step that compiled, linked or copied as it was told has decided nothing."""
        if child.last.status != 0 or child not in self._has_left_files:
            return True
        read = (each for each in self.history.inputs[child.last] if self._is_binary(each.version))
        handles_binaries = any(
            each.version and each.version.path != child.last.executable for each in read
        )
        return child.last not in self.history.launches and not handles_binaries

    def _add_facts(self, step: Step, found: Gathered) -> None:
        if sources := merge(found.sources):
            step["sources"] = dict(sorted(without_implied(sources).items()))
        if system := merge(found.system):
            step["system"] = self.journal.add_table(without_implied(system))
        paths = [*map(self.history.now.layout.path, named(sources, "file"))]
        if unmade := sorted(set(self.journal.commands[self.command]["kept"]).intersection(paths)):
            step["doubts"] = [
                f"{path} has a rule, but the command could not make it again" for path in unmade
            ]
        if prebuilt := sorted(filter(self._is_prebuilt, paths)):
            step["prebuilt"] = prebuilt

    def _is_foreign_binary(self, path: str) -> bool:
        if is_installed(path, self.root) or not looks_native(path):
            return False
        return read_if_binary(path) is not None


def _only_configures(writer: Process, rules: str) -> bool:
    """A Python that writes build.ninja configures, unless it also builds, as torch does."""
    if writer.program != "python" or os.path.isdir(f"{os.path.dirname(rules)}/meson-private"):
        return writer.program in ("cmake", "python")
    return all(each.program != "ninja" for each in writer.with_descendants())


def _fetches(process: Process) -> bool:
    return planners.fetches(process.program, process.argv) and not asks_git(process)
