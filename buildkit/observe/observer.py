"""Turns the recorder's log, with what the tracer adds to it, into facts.

The digest of a file is taken after the step, so it must be shown to be the digest of what the step
read. The recorder logs each file's inode and ctime when it is opened; if either is different once
the file has been hashed, the fact gets a value that never holds. What a step made itself is an
output and not an input.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from buildkit.base import documents
from buildkit.base.digests import Digests, is_settled
from buildkit.binary import elf
from buildkit.observe import programs
from buildkit.observe.facts import CHANGING, Inputs, Snapshot, absorb
from buildkit.observe.recorder import Recording
from buildkit.project import environment as variables
from buildkit.project.layout import Layout, is_generated, is_in_project, is_within, tidy
from buildkit.project.suffixes import CMAKE, NATIVE
from buildkit.project.system_folders import SYSTEM_FOLDERS

COMPILER, SCRIPT, CONFIGURE = "compiler", "script", "configure"

_Look = tuple[str, str, str, str]  # An event's kind, its path, its name, and the file's state then.

_NOT_FILES = re.compile(r"/(?:proc|sys|dev(?!/shm/))(?:/|$)")
_PACKAGES = re.compile(r"(?:^|/)(?:site|dist)-packages(?:/|$)")
_SHELL_VARIABLE = re.compile(r"\$(?:\{#?|\(\( *)?([A-Za-z_]\w*)")
_COMPUTED_VARIABLE = re.compile(r"\beval\b|\$\{!")
_ASKS_SIZE = re.compile(rb"(?i:file)\s*\(\s*SIZE\b")
_CAPITALS = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")


class Observation:
    def __init__(self) -> None:
        self.inputs = Inputs()
        self.outputs: list[str] = []  # Names of the files that the step left behind.
        self.programs: dict[str, str] = {}  # Name to digest, for each program that was started.
        self.opened: dict[str, str] = {}  # Path to its inode and ctime, for each file read.
        self.opened_once: set[int] = set()  # By a configure; their inodes.

    def is_undisturbed(self) -> bool:
        try:
            return all(_identity(os.stat(path)) == seen for path, seen in self.opened.items())
        except OSError:
            return False

    def add(self, other: Observation) -> None:
        absorb(self.inputs.sources, other.inputs.sources)
        absorb(self.inputs.system, other.inputs.system)
        self.outputs += other.outputs
        self.programs.update(other.programs)


def _identity(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_ctime_ns}"


def _is_plain(name: str, script: bytes) -> bool:
    """A program of the project's own may bear a well-known name. CMake's trials are plain."""
    if not script and (is_in_project(name) or is_generated(name)) and not _PACKAGES.search(name):
        return "/CMakeFiles/" in name
    return programs.is_plain(name, script)


def _opened_once(events: Mapping[str, int]) -> set[int]:
    """Any program but CMake may take a file's size or date for its content."""
    opened: Counter[int] = Counter()
    for event, times in events.items():
        if event[0] == "r":
            opened[int(event[1:].partition(" ")[0])] += times
        if event.endswith("/CMakeLists.txt") and event.startswith(("F", "r0 ")):
            with suppress(OSError):
                opened[os.stat(event[event.index("/") :]).st_ino] += 2
    return {inode for inode, times in opened.items() if times == 1}


class Observer:
    """Reads the recordings of one project. Safe to share between threads."""

    def __init__(self, layout: Layout, digests: Digests) -> None:
        self.layout, self.digests = layout, digests
        inside = sys.prefix != layout.root and is_within(sys.prefix, layout.root)
        self._environment_inside = sys.prefix + "/" if inside else "\0"
        self._far: dict[object, Observation] = {}
        self._natures: dict[str, tuple[bool, bytes]] = {}
        self._own_calls: dict[str, bool] = {}

    def observe(
        self,
        recording: Recording,
        role: str,
        started_ns: int,
        ignored: Iterable[str] = (),
    ) -> Observation:
        """`ignored` names the files that the caller accounts for in another way."""
        events, is_traced = recording.events(), False
        if events is not None and os.path.exists(recording.trace_log):
            from buildkit.observe.traced_step import TracedStep  # A compile needs none of it.

            trace = TracedStep(recording)
            events.update(trace.beyond(events))
            is_traced = trace.is_whole
        near, far = self._divide(events or [], recording.scratch)
        own = set(ignored)
        seen = _Reading(self, recording, role, started_ns, own, is_traced).read(near)
        key = (role, is_traced, frozenset(far), frozenset(n for n in own if not is_generated(n)))
        shared = self._far.get(key)
        if shared is None or not shared.is_undisturbed():
            shared = _Reading(self, recording, role, started_ns, own, is_traced).read(far)
            if not shared.inputs.doubts and not shared.outputs:
                self._far[key] = shared
        seen.add(shared)
        if role == CONFIGURE:
            seen.opened_once = _opened_once(events or {})
        if events is None:
            seen.inputs.sources["blind:the recorder's log is lost, damaged or too long"] = ""
        elif not is_traced and not any(event[0] == "t" for event in events):
            seen.inputs.sources["blind:the recorder cannot see into its program"] = ""
        return seen

    def _divide(self, events: Iterable[str], scratch: str) -> tuple[list[str], list[str]]:
        """The events near the project, and the rest, which are much the same for every unit."""
        near: list[str] = []
        far: list[str] = []
        root, tree = self.layout.root, self.layout.tree or self.layout.root
        for event in events:
            if event[0] == "u":
                near.append(event)
            elif root in event or tree in event:
                (far if self._environment_inside in event else near).append(event)
            else:
                (near if scratch in event else far).append(event)
        return near, far

    def makes_own_calls(self, path: str, digest: str) -> bool:
        if digest not in self._own_calls:
            self._own_calls[digest] = programs.makes_own_calls(path)
        return self._own_calls[digest]

    def nature(self, path: str, digest: str) -> tuple[bool, bytes]:
        """Whether the recorder can see into a program, and its text if it is a script."""
        if digest not in self._natures:
            try:
                data = elf.load(path)
                if data[:4] != elf.MAGIC:
                    self._natures[digest] = True, data[:]
                else:
                    program = elf.Elf(data)
                    dynamic = any(kind == elf.PT_INTERP for kind, *_ in program.segments())
                    # Go makes its own system calls; the loader itself has no interpreter.
                    seen = dynamic and not program.section(".go.buildinfo")
                    self._natures[digest] = seen or "/ld-linux" in path, b""
            except (OSError, elf.FormatError):
                return False, b""
        return self._natures[digest]


class _Reading:
    def __init__(
        self,
        observer: Observer,
        recording: Recording,
        role: str,
        started: int,
        ignored: set[str],
        is_traced: bool,
    ) -> None:
        self.is_traced = is_traced
        self.observer, self.layout, self.role = observer, observer.layout, role
        self.recording, self.started, self.ignored = recording, started, ignored
        self.now = Snapshot(self.layout, observer.digests, recording.original)
        self.result = Observation()
        self.variables = set(variables.ALWAYS)
        self.absent: dict[str, set[str]] = {}
        self.written: set[str] = set()
        self.read_files: set[str] = set()
        # By inode and ctime, the ctime that a file had before the step set its mode or date.
        self._restamped: dict[tuple[int, int], int] = {}
        self.made: tuple[str, ...] = ()
        self._asks_links = False
        # Hundreds of headers share a few folders.
        self._tidy_folder = functools.cache(tidy)
        self.tools: set[str] = set()
        self.system_folders: tuple[str, ...] = SYSTEM_FOLDERS
        # CMake derives search folders from PATH, so there the variable itself is the input.
        searched = [] if role == CONFIGURE else variables.search_path(recording.original)
        self.search_path = {folder.rstrip("/") for folder in searched}

    def blind(self, why: str) -> None:
        self.result.inputs.sources["blind:" + why] = ""

    def unrecorded(self, why: str) -> None:
        """The tracer sees the files of such a program, but not which variables it reads."""
        if self.is_traced:
            self._add_present("host:environment")
        else:
            self.blind(why)

    def read(self, events: list[str]) -> Observation:
        names: dict[str, str] = {}
        paths: list[_Look] = []
        for event in events:
            kind, text, seen = event[0], event[1:], ""
            if kind == "e":
                self.variables.add(text)
            elif kind == "E":
                self._add_present("host:environment")
            elif kind == "c":
                self._shell_text(text)
            elif kind == "n":
                self._searched(text, started=True)
            elif kind == "v":
                self.unrecorded(f"it cleared the environment of {text}")
            elif kind == "o":
                self.unrecorded(text)
            elif kind == "u":
                file, before, after = map(int, text.split())
                self._restamped[file, after] = self._restamped.get((file, before), before)
            elif kind == "O":
                self.blind(text)
            else:
                if kind in "rdtx":
                    inode, ctime, text = text.split(" ", 2)
                    seen = f"{inode} {int(ctime)}" if inode != "0" else ""  # As from the tracer.
                if text not in names:
                    names[text] = self._name(text)
                if names[text]:
                    paths.append((kind, text, names[text], seen))
        self.written = {name for kind, _, name, _ in paths if kind == "w"}
        paths += self._through_links(paths)
        self.made = tuple(name + "/" for kind, _, name, _ in paths if kind == "m")
        self.read_files = {name for kind, _, name, _ in paths if kind == "r"}
        self._find_toolchains(paths)
        paths = paths if self.role == COMPILER else self._with_cmakes_questions(paths)
        for kind, path, name, seen in paths:
            if kind == "s" and os.path.isfile(path):
                self._shell_text(os.fsdecode(documents.read_bytes(path)))
            elif not self._is_own(name):
                self._take(kind, path, name, seen)
        self._take_outputs()
        for folder, leaves in self.absent.items():
            table = self._facts(folder, self.role == COMPILER)
            table["absent:" + folder] = "/".join(sorted(leaves))
        for variable in self.variables:
            if variables.is_tracked(variable, self.role == COMPILER):
                self._add_present("env:" + variable)
                value = self.recording.original.get(variable, "")
                soft = variable in variables.NOT_IN_STAMPS
                if not soft and self.layout.mentioned_in(os.fsencode(value)):
                    self._add_present("host:folder")
        return self.result

    def _through_links(self, paths: list[_Look]) -> list[_Look]:
        """The looks at sources that the step took by way of links in the work tree."""
        generated = {name for _, _, name, _ in paths if is_generated(name)}
        ways_out = {name: source for name in generated if (source := self.now.way_out(name))}
        own = tuple(f"{name}/" for name in self.written & ways_out.keys())
        return [
            (kind, source, self.layout.name(source), seen)
            for kind, _, name, seen in paths
            if (source := ways_out.get(name)) and kind not in "wml" and self._name(source)
            # It may have looked before it made the link.
            if not (kind == "a" and f"{name}/".startswith(own) and os.path.exists(source))
        ]

    def _with_cmakes_questions(self, paths: list[_Look]) -> list[_Look]:
        """CMake asks about every source, but learns more than its name only if a script says so."""
        asks_sizes = asks_dates = False
        for name in self.read_files:
            path, is_own = self.layout.path(name), is_in_project(name)
            if name.endswith(CMAKE) and (is_own or is_generated(name)) and os.path.isfile(path):
                text = documents.read_bytes(path)
                asks_sizes |= b"SIZE" in text and bool(_ASKS_SIZE.search(text))
                asks_dates |= is_own and b"IS_NEWER_THAN" in text  # It may then skip the file.
                self._asks_links |= b"_SYMLINK" in text
        return [
            (kind.replace("f", "F"), path, name, seen)
            if asks_sizes or (asks_dates and not path.endswith(NATIVE))
            else (kind, path, name, seen)
            for kind, path, name, seen in paths
        ]

    def _name(self, path: str) -> str:
        """Empty for what is no input: the kernel's files, and the step's temporary ones."""
        ours = is_within(path, self.recording.scratch) or is_within(path, self.recording.tools)
        return "" if ours or _NOT_FILES.match(path) else self.layout.name(path, self._tidy(path))

    def _tidy(self, path: str) -> str:
        folder, _, leaf = path.rpartition("/")
        if not folder or leaf in ("", ".", ".."):
            return tidy(path)
        return f"{self._tidy_folder(folder).rstrip('/')}/{leaf}"

    def _add_present(self, fact: str) -> None:
        self.result.inputs.system[fact] = self.now.value(fact)

    def _add_about(self, kind: str, name: str, read: bool = True) -> None:
        self._facts(name, read)[f"{kind}:{name}"] = self.now.value(f"{kind}:{name}")

    def _shell_text(self, text: str) -> None:
        self.variables.update(_SHELL_VARIABLE.findall(text))
        if self.role != COMPILER and _COMPUTED_VARIABLE.search(text):
            self._add_present("host:environment")

    def _is_own(self, name: str) -> bool:
        if name in self.written or name in self.ignored or (name + "/").startswith(self.made):
            return True
        return self.role == CONFIGURE and is_generated(name)  # It starts from an empty tree.

    def _find_toolchains(self, paths: list[_Look]) -> None:
        """Whatever is installed beside a program that ran belongs to the system."""
        for kind, _, name, _ in paths:
            if kind in "tx" and name.startswith("/"):
                self.tools.add(name)
                prefix, found, _ = name.rpartition("/bin/")
                too_wide = prefix == os.path.expanduser("~") or is_within(self.layout.root, prefix)
                if found and not too_wide:
                    self.system_folders += (prefix + "/",)

    def _facts(self, name: str, read: bool) -> dict[str, str]:
        """The table for a fact about `name`. What is read from nowhere special is a source."""
        if is_generated(name):
            is_source = True
        elif is_in_project(name):
            above = self.role == CONFIGURE and name.startswith("..")  # CMake probes widely.
            is_source = not _PACKAGES.search(name) and (read or not above)
        else:
            is_source = read and name.startswith("/") and name != "/" and name not in self.tools
            is_source = is_source and not (name + "/").startswith(self.system_folders)
            is_source = is_source and not _PACKAGES.search(name)
        return self.result.inputs.sources if is_source else self.result.inputs.system

    def _take(self, kind: str, path: str, name: str, seen: str) -> None:
        folder, _, leaf = path.rpartition("/")
        if kind in "fFD" and self.role != COMPILER and is_in_project(name):
            self._asked_for_mode(kind, name)
        if kind == "a" and (self.role == SCRIPT or self._asks_links) and is_in_project(name):
            self._add_about("link", name)  # It may become one to nothing.
        if kind in "aD" and name in self.layout.idle:
            return  # Empty or missing, it is all the same.
        if kind in "afF" and folder in self.search_path:
            self._searched(leaf, started=False)
        elif kind == "a":
            folder, _, leaf = name.rpartition("/")
            if leaf and leaf != "." and not leaf.startswith("<"):
                self.absent.setdefault(folder or ("/" if name[0] == "/" else "."), set()).add(leaf)
        elif kind in "rtx":
            if folder in self.search_path:  # /bin/as and /usr/bin/as are one program.
                name = self.layout.name(f"{self.now.resolve(folder)}/{leaf}")
                self.tools.add(name)
            digest = self._content("file", path, name, seen)
            if kind == "x":
                self._started(path, name, digest)
        elif kind == "d":
            # nvcc lists the folder of its temporary files, and makes nothing of it.
            if self.role != COMPILER or not (is_generated(name) or self._wrote_in(name)):
                self._content("list", path, name, seen)
        elif kind == "l":
            target = self.now.resolve(path)
            if self.role != COMPILER and is_in_project(name) and os.path.islink(path):
                self._add_about("spelling", name)
            if target != self._tidy(path):
                self._facts(name, True)["link:" + name] = self.layout.name(target)
        elif kind == "F" and self.role != COMPILER and is_in_project(name) and os.path.isfile(path):
            # git, make and Python decide from a file's metadata what they need not read.
            self._content("file", path, name, "")
        elif kind == "D" or (kind in "fF" and name not in self.read_files):
            self._facts(name, False)["kind:" + name] = "folder" if kind == "D" else "file"

    def _asked_for_mode(self, kind: str, name: str) -> None:
        """As `test -L`, `test -x` and `find_program` do. Nobody runs a source."""
        if kind != "f" or self._asks_links:
            self._add_about("link", name)
        if not name.endswith(NATIVE) and os.path.isfile(self.layout.path(name)):
            self._add_about("shape", name, read=False)

    def _wrote_in(self, folder: str) -> bool:
        return any((os.path.dirname(name) or ".") == folder for name in self.written | self.ignored)

    def _content(self, kind: str, path: str, name: str, seen: str) -> str:
        fact = f"{kind}:{name}"
        try:
            status = os.stat(path)
            value = self.observer.digests.remembered(self.layout.path(name), status)
            if value is None:
                value, status = self.now.value(fact), os.stat(path)
            changed = self._restamped.get((status.st_ino, status.st_ctime_ns), status.st_ctime_ns)
            if kind == "list" and self._wrote_in(name):
                seen = ""  # The step changed the folder itself.
            elif not seen or status.st_ctime_ns % 1_000_000_000 == 0:
                # With no earlier metadata to compare, or too coarse a clock, go by the start.
                recent = changed >= self.started or (
                    seen and not is_settled(status, self.started) and not is_generated(name)
                )
                value = CHANGING if recent and status.st_ctime_ns <= time.time_ns() else value
            if seen and not self._is_as_opened(seen, status, changed):
                value = CHANGING
            self.result.opened[path] = _identity(status)
        except OSError:
            value = CHANGING
        facts = self._facts(name, kind == "file")
        if facts.get(fact) != CHANGING:
            facts[fact] = value
        return value

    def _is_as_opened(self, seen: str, status: os.stat_result, changed: int) -> bool:
        inode, ctime = map(int, seen.split())
        return inode == status.st_ino and self._restamped.get((inode, ctime), ctime) == changed

    def _searched(self, program: str, started: bool) -> None:
        self._add_present("which:" + program)
        path = variables.which(program, self.recording.original)
        digest = self.result.inputs.system["which:" + program]
        if started and path and not self.observer.nature(path, digest)[0]:
            self.unrecorded(f"the recorder cannot see into {program}")

    def _started(self, path: str, name: str, digest: str) -> None:
        if digest == CHANGING or not os.path.isfile(path):
            return
        self.result.programs[name] = digest
        visible, script = self.observer.nature(path, digest)
        if not visible:
            self.unrecorded(f"the recorder cannot see into {os.path.basename(name)}")
        if self.role == COMPILER:
            # A wrapper script reads the environment without getenv, but has to name what it wants.
            self.variables.update(word.decode() for word in _CAPITALS.findall(script))
            if self.layout.mentioned_in(script):
                self._add_present("host:folder")
        elif not _is_plain(name, script):
            self._add_present("host:environment")
            if visible and not self.is_traced and self.observer.makes_own_calls(path, digest):
                self.blind(f"the recorder cannot see into {os.path.basename(name)}")

    def _take_outputs(self) -> None:
        for name in sorted(self.written):
            path = self.layout.path(name)
            if os.path.islink(path) or os.path.isfile(path):
                self.result.outputs.append(name)
                if self.role != COMPILER and is_in_project(name):
                    # Written among the sources, where it can be edited or deleted like one.
                    self.result.inputs.sources["file:" + name] = self.now.value("file:" + name)
