"""Stores a step's result with the facts that it rests on, and brings it back while they hold."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from buildkit.base import documents
from buildkit.compile import depfiles
from buildkit.compile.events import StepEvent
from buildkit.observe.facts import Inputs, Snapshot
from buildkit.project.layout import BUILD, Layout
from buildkit.store import units
from buildkit.store.projects import Project
from buildkit.store.store import mark_used


class Step:
    """A finished step. `outputs` maps each file that it left to its digest."""

    def __init__(self, event: StepEvent) -> None:
        self.event = event
        self.inputs = Inputs()
        self.outputs: dict[str, str] = {}
        self.stamp = ""  # The digest in its object's stamp.
        self.entry = ""  # Where the store keeps it, from the store's top.
        self.programs: list[str] = []  # Those that a script started.
        self.opened_once: set[int] = set()  # By a configure; their inodes.
        self.seconds = 0.0  # How long it took when it ran.
        self.depfile = ""  # The output that lists its inputs for make.
        self.is_repeatable = True  # Putting its outputs back does all that running it would.


class StepCache:
    def __init__(self, project: Project, layout: Layout, environment: Mapping[str, str]) -> None:
        self.store, self.digests = project.store, project.digests
        self.layout, self.environment = layout, environment
        # The system is checked once for a whole build; sources, which steps make, for each step.
        self._system = Snapshot(layout, project.digests, environment)
        self._system_holds: dict[str, bool] = {}

    def sources_now(self) -> Snapshot:
        return Snapshot(self.layout, self.digests, self.environment)

    def system_holds(self, table: str) -> bool:
        if table not in self._system_holds:
            facts = self.store.get_table(table)
            if facts is None:
                return False
            self._system_holds[table] = self._system.holds(facts)
        return self._system_holds[table]

    def restore(self, key: str, step: Step) -> bool:
        now = self.sources_now()
        for path, entry in units.candidates(self.store, key):
            if not (now.holds(entry["sources"]) and self.system_holds(entry["system"])):
                continue
            for name, output in entry["outputs"].items():
                digest = self._restore_output(self.layout.path(name), output)
                if digest is None:
                    break
                step.outputs[name] = digest
            else:
                mark_used(path)
                step.entry = path[len(self.store.home) + 1 :]
                step.inputs = Inputs(entry["sources"], self.store.get_table(entry["system"]))
                step.stamp, step.event.peak_memory = entry["stamp"], entry["peak"]
                step.seconds = entry.get("seconds", 0.0)
                step.event.stdout = self.localised(entry["stdout"])
                step.event.stderr = self.localised(entry["stderr"])
                return True
        step.outputs = {}
        return False

    def _restore_output(self, path: str, output: documents.Document) -> str | None:
        if not output["text"]:
            mode = 0o777 if output["executable"] else 0o666
            return output["digest"] if self.store.get_file(output["digest"], path, mode) else None
        stored = self.store.get(output["digest"])
        if stored is None:
            return None
        data = os.fsencode(self.localised(os.fsdecode(stored), in_depfile=True))
        documents.write_bytes(path, data)
        return documents.digest_bytes(data)

    def save(self, key: str, step: Step, depfile: str) -> None:
        outputs = {}
        for name, digest in step.outputs.items():
            path = self.layout.path(name)
            if name == depfile:
                text = self.portable(os.fsdecode(documents.read_bytes(path)), in_depfile=True)
                digest = self.store.put(os.fsencode(text))
            elif not self.store.put_file(path, digest):
                return
            executable = bool(os.stat(path).st_mode & 0o100)
            outputs[name] = {"digest": digest, "executable": executable, "text": name == depfile}
        entry = {
            "sources": step.inputs.sources,
            "system": self.store.put_table(step.inputs.system),
            "outputs": outputs,
            "stamp": step.stamp,
            "stdout": self.portable(step.event.stdout),
            "stderr": self.portable(step.event.stderr),
            "peak": step.event.peak_memory,
            "seconds": round(step.seconds, 3),
        }
        step.entry = units.add(self.store, key, entry)[len(self.store.home) + 1 :]

    def _placeholders(self, in_depfile: bool) -> list[tuple[str, str]]:
        folders = {"\0root\0": self.layout.root, "\0build\0": self.layout.tree}
        folders.update((f"\0{name}\0", path) for name, path in self.layout.aliases.items())
        pairs = [(mark, folder) for mark, folder in folders.items() if folder]
        pairs.sort(key=lambda pair: -len(pair[1]))
        return [(mark, depfiles.escaped(path) if in_depfile else path) for mark, path in pairs]

    def _spelled(self) -> Iterator[tuple[str, str]]:
        """A depfile has to name its target as the command does."""
        for name, spelled in self.layout.spellings.items():
            yield "\0build\0" if name == BUILD else f"\0{name}\0", depfiles.escaped(spelled) + "/"

    def portable(self, text: str, in_depfile: bool = False) -> str:
        for mark, spelled in self._spelled() if in_depfile else ():
            text = mark.join(re.split(rf"(?<!\S){re.escape(spelled)}", text))
        for mark, folder in self._placeholders(in_depfile):
            text = text.replace(folder + "/", mark)
        return text

    def localised(self, text: str, in_depfile: bool = False) -> str:
        for mark, spelled in self._spelled() if in_depfile else ():
            text = text.replace(mark, spelled)
        for mark, folder in self._placeholders(in_depfile):
            text = text.replace(mark, folder + "/")
        return text
