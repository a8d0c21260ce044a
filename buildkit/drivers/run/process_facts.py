"""Turns what a process read, asked and listed into facts about the tree as the run left it.

A file is hashed after the run. If anything but the run changed it meanwhile, the hash may not be of
what was read, and the fact gets a value that never holds.
"""

from __future__ import annotations

import functools
import os
import re
import stat
import time
from collections.abc import Container

from buildkit.drivers.run.file_history import FileHistory, Input
from buildkit.drivers.run.launches import name_in
from buildkit.observe import answers
from buildkit.observe.facts import CHANGING, Facts, merge
from buildkit.observe.listings import BESIDE_SETUP, EVERYTHING, Patterns, matters
from buildkit.observe.trace import Process
from buildkit.project.foreign_files import looks_native, modified, text_of, touched
from buildkit.project.layout import is_within, tidy
from buildkit.project.root import with_parents
from buildkit.project.suffixes import C_FAMILY, NATIVE
from buildkit.project.system_folders import is_installed, is_packaged
from buildkit.tools import planners

# Any other program that asks about a file and starts nothing may take its size or date for content.
_ONLY_ASK_FOR_NAMES = (
    *planners.SCHEDULERS,
    "sh",
    "cmake",
    "git",
    "find",
    "rm",
    "mkdir",
    "test",
    "[",
)
# These look at every file of a package or a project, for ends of their own.
_LOOK_AT_ALL = ("python", "go", "uv")
# Unless its arguments or scripts speak of a size or a mode.
_ASKS_FOR_MORE = re.compile(
    r"(?m)^-(?:size|empty|perm|executable|f?printf|f?ls)$|\b(?:getsize|st_size|st_mode|X_OK)\b"
    r"|\b(?:statSync|IS_EXECUTABLE)\b|\b(?i:file)\s*(?:\(\s*SIZE|\.size|\s+size)\b"
    r"|[(= ]-[sxz] ?[$\"']"
)
_LONGEST_SCRIPT = 1 << 20


def asks_git(process: Process) -> bool:
    return process.program == "git" and answers.is_question(process.argv)


class Gathered:
    """A step's facts, as tables that are merged once all are there."""

    def __init__(self) -> None:
        self.sources: list[Facts] = []
        self.system: list[Facts] = []

    def add(self, facts: Facts, is_system: bool = False) -> None:
        (self.system if is_system else self.sources).append(facts)


class ProcessFacts:
    """`built` has every file and folder that a build has left; `aged`, those given old dates."""

    def __init__(
        self, history: FileHistory, built: Container[str], aged: Container[str], started: int
    ) -> None:
        self.history, self.built, self.aged, self.started = history, built, aged, started
        self.now, self.root = history.now, history.now.layout.root
        self._written_in = {os.path.dirname(path) for path in history.changed}
        self._of = functools.cache(self._path_facts)
        self._link = functools.cache(self._link_fact)
        self._looks = functools.cache(self._looks_of)
        self._patterns = functools.cache(self._patterns_of)
        self._scripts = functools.cache(self._scripts_of)
        self._asks = functools.cache(self._what_it_asks)
        self._is_gone = functools.cache(lambda folder: history.is_temporary(folder, built))

    def add(self, process: Process, taken: Input, to: Gathered) -> None:
        """For an input that no step made."""
        kind = taken.kind
        if kind == "o" or (kind == "k" and not process.children):
            why = taken.text if kind == "o" else f"it asked the server at {taken.text}"
            to.add({f"blind:{process.program or 'the command'} could not be observed: {why}": ""})
        elif kind == "d":
            to.add(self._listing(process, self.history.real(taken.text)))
        elif kind in "rFal":
            if (
                kind == "F"
                and process.program == "cargo"
                and not taken.text.endswith((".rs", ".toml"))
            ):
                return  # It asks the date of every file in a package.
            if kind != "r" and process.program in ("cargo", "python") and "/README" in taken.text:
                return  # They look for one only to describe the package.
            facts, is_system = self._of(self._asks(process) if kind == "F" else kind, taken.text)
            to.add(facts, is_system)
            if kind in "Fa" and not is_system and process.program not in planners.SCHEDULERS:
                to.add(self._link(taken.text))
            if kind == "l" and self._is_source(link := self.history.real(taken.text, False)):
                fact = f"spelling:{name_in(self.root, link)}"
                to.add({fact: self.now.value(fact)} if os.path.islink(link) else {})

    def _what_it_asks(self, process: Process) -> str:
        """What a process may have learnt from a file that it did not open."""
        if process.program in ("sh", "test", "["):
            return "shape"
        if not process.children and process.program not in _ONLY_ASK_FOR_NAMES:
            return "size"
        if process.program in planners.SCHEDULERS:
            return "F"
        said = "\n".join([*process.argv, *self._scripts(process)])
        if _ASKS_FOR_MORE.search(said):
            return "size"
        is_known = process.program in (*_ONLY_ASK_FOR_NAMES, *_LOOK_AT_ALL)
        return "F" if is_known and not re.search(r"stat\(", said) else "size of data"

    def answer_of(self, process: Process) -> Facts:
        fact = answers.fact_for(process.argv, process.cwd, self.root)
        read = (each.text for each in self.history.inputs[process] if each.kind == "r")
        moved = any("/.git/" in path and self._changed_under_us(path) for path in read)
        return {fact: CHANGING if moved else self.now.value(fact)}

    def of_launch(self, sources: Facts, made: Container[str]) -> Facts:
        """The launcher's facts, less those on `made` files and on what the run itself has ended."""
        kept: Facts = {}
        for fact, value in sources.items():
            kind, _, name = fact.partition(":")
            path = self.now.layout.path(name)
            if kind == "blind":
                kept[fact] = value
            elif path in made or self._is_gone(path if kind == "absent" else os.path.dirname(path)):
                continue
            elif kind == "absent":
                if (real := self.history.real(path)) in self._written_in or real in self.built:
                    value = "/".join(
                        n for n in value.split("/") if not self._is_made_now(f"{real}/{n}")
                    )
                kept.update({fact: value} if value else {})
            elif kind == "link" or not self._is_made_now(self.history.real(path)):
                kept[fact] = value
            elif kind == "file" and self.now.digests.file(path) == value:
                kept[fact] = value  # A download, or the user's choices.
            elif kind == "file" and path.endswith(C_FAMILY) and self._was_edited_later(path):
                kept[fact] = value
        return kept

    def _was_edited_later(self, path: str) -> bool:
        """A source that the run compiled as it found it, and then changed, as a formatter does."""
        return self.history.real(path) in self.history.edited and os.path.isfile(path)

    def _is_made_now(self, real: str) -> bool:
        return real in self.history.changed or real in self.history.folders

    def _changed_under_us(self, path: str) -> bool:
        real = self.history.real(path)
        is_ours = self._is_made_now(real) or real in self.aged
        if is_ours or not self.started <= touched(real) <= time.time_ns():
            return False
        # uv installs by hard links, and each new one changes the ctime of all the others.
        return not is_packaged(real) or modified(real) >= self.started

    def _path_facts(self, kind: str, spelled: str) -> tuple[Facts, bool]:
        path, real = tidy(spelled), self.history.real(spelled)
        if kind == "size of data":  # Of a source, a planner asks only the date.
            kind = "F" if path.endswith((*NATIVE, ".rs", ".pyx", ".py")) else "size"
        name, is_system = name_in(self.root, path), is_installed(path, self.root)
        if self._is_gone(os.path.dirname(real)):
            return {}, is_system
        try:
            mode = os.stat(path).st_mode
        except (OSError, ValueError):
            mode = 0
        if kind == "a":
            folder, _, leaf = path.rpartition("/")
            is_output = real in self.built or self._is_made_now(real) or leaf in ("", "..")
            is_output = is_output or self._is_reached_by_new_link(path)
            return {} if is_output else {
                f"absent:{name_in(self.root, folder or '/')}": leaf
            }, is_system
        facts: Facts = {}
        if real != path and not is_system and path not in self.built:
            facts[f"link:{name}"] = self.now.value(f"link:{name}")
        if not mode:  # Unless the run removed it, the user did so meanwhile.
            is_lost = kind == "r" and not is_system and not self._is_made_now(real)
            facts.update(
                {f"file:{name}": CHANGING} if is_lost and is_within(real, self.root) else {}
            )
        elif stat.S_ISREG(mode) and (kind == "r" or (kind == "size" and self._is_source(real))):
            digest = self.now.digests.file(path)
            facts[f"file:{name}"] = CHANGING if self._changed_under_us(path) else digest or ""
            if kind == "size":
                facts[f"shape:{name}"] = self.now.value(f"shape:{name}")
        elif (
            real not in self.built and not self._is_made_now(real) and real not in self._written_in
        ):
            facts[f"kind:{name}"] = "folder" if stat.S_ISDIR(mode) else "file"
            if kind == "shape" and stat.S_ISREG(mode) and not is_system:
                facts[f"shape:{name}"] = self.now.value(f"shape:{name}")
        return facts, is_system

    def _link_fact(self, path: str) -> Facts:
        """Whoever asks about a source can tell whether it is a link, even one to nothing."""
        real = self.history.real(path, follows=False)
        if not self._is_source(real) or self._is_gone(os.path.dirname(real)):
            return {}
        fact = f"link:{name_in(self.root, real)}"
        return {fact: self.now.value(fact)}

    def _is_reached_by_new_link(self, path: str) -> bool:
        """Of a path that was absent, and is there now because the run made a link on the way."""
        links = (each for each in with_parents(path) if os.path.islink(each))
        return os.path.lexists(path) and any(
            self.history.real(each, follows=False) in self.history.changed for each in links
        )

    def _is_source(self, real: str) -> bool:
        is_own = is_within(real, self.root) and not is_installed(real, self.root)
        return is_own and real not in self.built and not self._is_made_now(real)

    def of_wheel(self, process: Process) -> Facts:
        """A build backend lists folders by patterns of its own, which no script shows."""
        listed = (each.text for each in self.history.inputs[process] if each.kind == "d")
        folders = {f for f in map(self.history.real, listed) if is_within(f, process.cwd)}
        return merge(
            self._listing(process, f, BESIDE_SETUP if f == process.cwd else [EVERYTHING])
            for f in folders
        )

    def _listing(self, process: Process, folder: str, patterns: list[str] | None = None) -> Facts:
        """None for a folder that only builds fill, or that is not the project's to begin with."""
        is_near = is_within(folder, self.root) or not is_within(self.root, folder)
        if is_installed(folder, self.root) or not is_near or not os.path.isdir(folder):
            return {}
        names = self.now.names_in(folder)
        if folder in self.built and not names:
            return {}
        if not (patterns := patterns or self._patterns_for(process, folder, names)):
            return {}
        late = {
            name
            for name in (names if touched(folder) >= self.started else ())
            if self._changed_under_us(path := f"{folder}/{name}")
            and os.path.isfile(path)
            and matters(folder, name, patterns, names)
        }
        fact = f"match:{name_in(self.root, folder)}//{'/'.join(patterns)}"
        facts = {fact: "/".join(sorted(names - late))}
        for name in names if "-type" in process.argv else ():  # A listing tells `find` the types.
            facts |= self._link(f"{folder}/{name}") if matters(folder, name, patterns, ()) else {}
        return facts

    def _patterns_for(self, process: Process, folder: str, names: set[str]) -> list[str]:
        inputs, known = self.history.inputs[process], self._patterns(process)
        spellings = {each.text.rstrip("/.") for each in inputs if each.kind == "F"}
        spellings = {path for path in spellings if self.history.real(path) == folder}
        is_for_code = self._is_searched_for_code(process, folder, names)
        patterns = known.for_folder({folder, *spellings}, is_for_code)
        may_take_all = process.program in ("python", "cmake") and "setuptools" not in known.modules
        if may_take_all and folder not in (self.root, process.cwd):
            taken = self._looks(process)
            if all(f"{folder}/{name}" in taken for name in names) and any(
                not known.speaks_of(name) and not matters(folder, name, patterns, ())
                for name in names
            ):
                return [EVERYTHING]  # It can have had that name only from the listing.
        return patterns

    def _looks_of(self, process: Process) -> set[str]:
        looks = (each.text for each in self.history.inputs[process] if each.kind in "rFd")
        return {self.history.real(path, follows=False) for path in looks if path}

    def _is_searched_for_code(self, process: Process, folder: str, names: set[str]) -> bool:
        """Whether the program would list it for ends of its own, whatever its script says."""
        if process.program == "python":
            is_on_path = folder in (self.root, process.cwd) or not is_within(folder, self.root)
            return is_on_path or any(name.endswith(".py") for name in names)
        return "Cargo.toml" in names

    def _patterns_of(self, process: Process) -> Patterns:
        texts = self._scripts(process)
        found = Patterns(process.program, process.argv, process.environment, texts)
        found.modules = self._modules_of(process) if process.program == "python" else set()
        if process.program == "make":
            missed = (each.text for each in self.history.inputs[process] if each.kind == "a")
            found.missed = {os.path.basename(p) for p in missed if tidy(p) not in self.built}
        return found

    def _modules_of(self, process: Process) -> set[str]:
        """The names that Python imported from further down its path than the project."""
        inputs = self.history.inputs[process]
        listed = {each.text for each in inputs if each.kind == "d"}
        tops = {
            f
            for f in listed
            if is_installed(f, self.root) and not os.path.exists(f"{f}/__init__.py")
        }
        read = (each.text.rpartition("/") for each in inputs if each.kind in "rd")
        return {leaf.partition(".")[0] for folder, _, leaf in read if folder in tops}

    def _scripts_of(self, process: Process) -> list[str]:
        readers = dict.fromkeys((process, process.image))
        read = (each for one in readers for each in self.history.inputs[one] if each.kind == "r")
        paths = {self.history.real(each.text) for each in read}
        scripts = [
            path
            for path in sorted(paths)
            if not is_installed(path, self.root)
            and not path.endswith(C_FAMILY)
            and os.path.isfile(path)
            and os.path.getsize(path) < _LONGEST_SCRIPT
            and not looks_native(path)
        ]
        return list(map(text_of, scripts))
