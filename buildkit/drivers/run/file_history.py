"""Replays a trace, to tell which content of each file every process read, and who wrote it."""

from __future__ import annotations

import functools
import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from buildkit.base.documents import Document
from buildkit.observe.facts import Snapshot, named
from buildkit.observe.steps import ANSWER
from buildkit.observe.trace import Process, Trace, is_passing, is_session_server
from buildkit.project.layout import tidy
from buildkit.tools import planners


class Version:
    """One content of a file. One with `step` was left by an earlier run."""

    __slots__ = ("base", "is_read", "path", "read_back", "step", "writers")

    def __init__(self, path: str, base: Version | None = None, step: str = "") -> None:
        self.path, self.base, self.step = path, base, step
        self.writers: dict[Process, int] = {}  # Each with the time of its last write.
        self.is_read = False  # By another process.
        self.read_back = 0  # When its writer first read it.


class Input(NamedTuple):
    time: int
    kind: str  # As in the tracer's log; or Q for a child's status, and L for the launcher's facts.
    text: str = ""  # A path, as it was spelled.
    version: Version | None = None
    child: Process | None = None


class FileHistory:
    """`earlier` has the step behind each file that was as an earlier run left it."""

    def __init__(
        self,
        trace: Trace,
        launched: dict[int, list[Document]],
        earlier: dict[str, str],
        now: Snapshot,
        ours: tuple[str, ...],
    ) -> None:
        self.earlier, self.now, self._ours = earlier, now, ours
        self.inputs: dict[Process, list[Input]] = defaultdict(list)
        self.launches: dict[Process, Document] = {}
        self.written: dict[str, Version] = {}  # What is there at the end, by real path.
        self.versions: list[Version] = []
        self.pipes: dict[str, list[tuple[Process, int]]] = defaultdict(list)
        self.folders: dict[str, Process] = {}  # Those that the run made, and who did.
        self.changed: set[str] = set()  # Every path that it wrote, moved, removed or touched.
        self.edited: set[str] = set()  # Those whose content from before was used.
        self._appended: set[str] = set()
        self.sought: dict[str, dict[Process, int]] = defaultdict(dict)  # Who first asked, and when.
        self.missed: dict[str, set[Process]] = defaultdict(set)
        self._launched, self._source = launched, ""
        self._taken: set[tuple[Process, str, str, Version | None]] = set()
        self._found: dict[str, Version] = {}
        self._real: dict[tuple[str, bool], str] = {}
        # Every compile looks at much the same files.
        self._input_at = functools.cache(self._real_if_input)
        self._names_read = functools.cache(self._paths_read_by_name)
        self._is_note = functools.cache(planners.is_note)
        named_pipes: set[str] = set()
        for time, (kind, process, text) in enumerate(trace.events):
            if kind == "q":
                if process.program != "make":  # Its own carries only leave to start a job.
                    named_pipes.add(self.real(text))
            elif named_pipes and kind in "rwt" and self.real(text) in named_pipes:
                self._communicated(time, "i" if kind == "r" else "p", process, self.real(text))
            elif kind in "rFadl":
                self._looked(time, kind, process, text)
            elif kind in "wntmusc<>h":
                self._altered(time, kind, process, self.real(text, follows=kind in "ntc"))
            else:
                self._communicated(time, kind, process, text)

    def real(self, path: str, follows: bool = True) -> str:
        """With links resolved; without `follows`, but for its last part."""
        if (path, follows) not in self._real:
            folder, _, leaf = (tidied := tidy(path or "/")).rpartition("/")
            if follows or leaf in ("", ".."):
                self._real[path, follows] = self.now.resolve(tidied)
            else:
                self._real[path, follows] = f"{self.real(folder).rstrip('/')}/{leaf}"
        return self._real[path, follows]

    def version_at(self, path: str) -> Version | None:
        if path in self.written or path in self.changed or path not in self.earlier:
            return self.written.get(path)
        if path not in self._found:
            self._found[path] = Version(path, step=self.earlier[path])
        return self._found[path]

    def is_edited_after(self, process: Process, taken: Input) -> bool:
        """Whether it read a file as the run found it, which another process then edited."""
        path, is_as_found = self.real(taken.text), not taken.version or taken.version.step
        last = self.written.get(path) if taken.kind == "r" and is_as_found else None
        if last is None or last.step or process in last.writers:
            return False
        read = (each.text for w in last.writers for each in self.inputs[w] if each.kind == "r")
        return path in self._appended or path in map(self.real, read)

    def namesakes_read(self, version: Version) -> set[str]:
        """The other files of its name that its writers read."""
        name = os.path.basename(version.path)
        read = (self._names_read(writer).get(name, ()) for writer in version.writers)
        return {path for paths in read for path in paths} - {version.path}

    def _paths_read_by_name(self, process: Process) -> dict[str, set[str]]:
        found = defaultdict(set)
        for path in (self.real(each.text) for each in self.inputs[process] if each.kind == "r"):
            found[os.path.basename(path)].add(path)
        return found

    def count_before(self, process: Process, time: int) -> int:
        """How many of a process's inputs it had by then."""
        return bisect_right(self.inputs[process], time, key=lambda each: each.time)

    def _take(self, process: Process, taken: Input) -> None:
        key = process, taken.kind, taken.text, taken.version
        if key not in self._taken:
            self._taken.add(key)
            self.inputs[process].append(taken)

    def _real_if_input(self, path: str) -> str:
        is_ours = path.startswith(self._ours) and "/artifacts/" not in path
        return "" if is_ours or is_passing(path) else self.real(path)

    def _looked(self, time: int, kind: str, process: Process, path: str) -> None:
        if (process, kind, path, None) in self._taken and kind != "r":
            return
        if not (real := self._input_at(path)):
            return
        if kind in "Fa":
            self.sought[real].setdefault(process, time)
            if kind == "a":
                self.missed[real].add(process)
        if path.endswith(".pyc") and kind == "r":  # Python trusts it by its source's date.
            path = real = re.sub(r"/__pycache__/([^/.]+)[^/]*$", r"/\1.py", real)
        if self._is_note(process.program, real):
            return
        if kind == "r":
            self._read(time, process, path, real)
        else:
            self._take(process, Input(time, kind, path))

    def _read(self, time: int, process: Process, path: str, real: str) -> None:
        version, link = self.version_at(real), self.version_at(self.real(path, follows=False))
        if not (version or real in self.changed or process.program in planners.SCHEDULERS):
            self.edited.add(real)
        for each in dict.fromkeys((version, link or version)):
            if each is None or set(each.writers) != {process} or each.base:
                self._take(process, Input(time, "r", path, each))
            if each and process not in each.writers:
                each.is_read = True
            elif each:
                each.read_back = each.read_back or time

    def _write(self, time: int, process: Process | None, path: str, base: Version | None) -> None:
        self.written[path] = version = Version(path, base)
        self.versions.append(version)
        self.changed.add(path)
        if process:
            version.writers[process] = time

    def _altered(self, time: int, kind: str, process: Process, path: str) -> None:
        if kind == "<":
            self._source = path
        elif is_passing(path) and not path.endswith(" (deleted)"):
            return
        elif kind == "m":
            self.folders[path] = process
        elif kind == "u":
            self.written.pop(path, None)
            self.changed.add(path)
        elif kind == "c":
            self._touched(time, process, path)
        elif kind == "w":
            self._added_to(time, process, path)
        elif kind in ">h":
            self._moved(time, process, self._source, path, keeps_source=kind == "h")
        else:
            self._write(time, process, path, None)

    def _touched(self, time: int, process: Process, path: str) -> None:
        if path in self.written:
            return
        if os.path.isfile(path) and not os.path.getsize(path):
            self._write(time, process, path, None)  # A stamp file: its date is all that it holds.
        elif version := self.version_at(path):
            self.written[path] = version
        self.changed.add(path)

    def _added_to(self, time: int, process: Process, path: str) -> None:
        version = self.version_at(path)
        if version and not version.step and not version.is_read:
            version.writers[process] = time
        else:
            self.edited.update([] if version else [path])
            self._appended.add(path)
            self._write(time, process, path, version)

    def _moved(self, time: int, process: Process, old: str, new: str, keeps_source: bool) -> None:
        version = self.version_at(old)
        if version is None and (old in self.folders or os.path.isdir(new)):
            self.folders[new] = process
            inside = [p for p in (*self.written, *self.folders) if p.startswith(old + "/")]
            for path in dict.fromkeys(inside):
                self._moved(time, process, path, new + path[len(old) :], keeps_source)
            return
        if version is None:
            self._read(time, process, old, old)
        is_mere_name = process.program in planners.TRACKERS and version is not None
        self._write(time, None if is_mere_name else process, new, version)
        if not keeps_source:
            self.written.pop(old, None)
            self.changed.add(old)
        elif version is None:
            self.changed.add(old)  # A new link changes its ctime.

    def _communicated(self, time: int, kind: str, process: Process, text: str) -> None:
        if kind in "p1":
            self.pipes[text].append((process, time if kind == "p" else 1 << 62))
        elif kind in "io" or (kind == "k" and not is_session_server(text)):
            self._take(process, Input(time, kind, text))
        elif kind == "X":
            self._started(time, process)
        elif kind == "Q":
            self._ended(time, process)

    def _started(self, time: int, process: Process) -> None:
        folder = process.is_child_of("cargo") and planners.script_folder(process.environment, False)
        if folder and (answer := self.version_at(self.real(folder))):
            self._take(process, Input(time, "r", answer.path, answer))

    def _ended(self, time: int, process: Process) -> None:
        if self._launched.get(process.pid):
            self._launch(time, process, self._launched[process.pid].pop(0))
        first = process
        while first.parent and first.parent.successor is first:
            first = first.parent
        if first.parent and first.parent.program not in planners.SCHEDULERS:
            self.inputs[first.parent].append(Input(time, "Q", child=first))
        folder = first.is_child_of("cargo") and planners.script_folder(first.environment, True)
        if folder and process.status == 0:
            self._write(time, process, self.real(folder), None)
            self._take(process, Input(time, ANSWER, self.real(folder)))

    def _launch(self, time: int, process: Process, event: Document) -> None:
        self.launches[process] = event
        self.inputs[process].append(Input(time, "L"))
        for name in named(event["sources"], "file"):
            path = self.now.layout.path(name)
            real = self.real(path)
            if self.version_at(real) or self.version_at(self.real(path, follows=False)):
                self._read(time, process, path, real)
        for path in event["outputs"]:
            self._write(time, process, self.real(path, follows=False), None)

    def is_temporary(self, path: str, lasting: Container[str]) -> bool:
        """Whether it lies in a folder that the run made, and that is not among `lasting`."""
        while path != "/":
            if path in self.folders:
                return path not in lasting
            path = os.path.dirname(path)
        return False
