"""What CMake read, in a tree that buildkit does not configure.

Beside the usual `file:` and `kind:` facts there are three for globs. The value of each is a digest
of the sources that match, then one of all that matches.

    glob:PATTERN       in one folder
    recursive:PATTERN  in it and below
    guess:PATTERN      a variable in the pattern could not be worked out, and stands as "*"
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from buildkit.base import documents
from buildkit.observe.cmake_reads import GLOB, PROBE, READ, RECURSIVE, UNKNOWN, reads
from buildkit.observe.facts import Facts, Reason, Snapshot
from buildkit.project.foreign_files import looks_native, modified, text_of, touched
from buildkit.project.layout import Layout, hide_home, is_in_project, is_within
from buildkit.project.own_files import own_files
from buildkit.project.suffixes import CMAKE, HEADERS, UNITS

ELSEWHERE = {"blind:its CMake files are in the record of its build, which this store lacks": ""}

_GUESS = "guess"
_GLOBS = (GLOB, RECURSIVE, _GUESS)
_NOT_OURS = re.compile(r"/CMakeFiles/|/CMakeCache\.txt$|/(?:site|dist)-packages/|/share/cmake")
_SYSTEM = ("/usr/", "/opt/", "/lib", "/etc/", "/nix/", "/snap/")
_NINJA_WORD = re.compile(r"(?:[^$ :]|\$.)+")
_CMAKES_OWN = ("CMakeFiles", "CMakeCache.txt", "cmake_install.cmake", "Makefile", "build.ninja")
_MOST_GLOBS = 1000


def cmake_source(folder: str) -> str | None:
    """The folder that a CMake tree was configured from."""
    found = re.search(r"(?m)^CMAKE_HOME_DIRECTORY:\w+=(.+)", text_of(f"{folder}/CMakeCache.txt"))
    return os.path.realpath(found[1]) if found else None


class _Globber:
    """Patterns are names, and may come from a stranger's binary: no walk leaves the project."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @cached_property
    def _names(self) -> list[str]:
        return [self.layout.name(path) for path in own_files(self.layout.root)]

    def matches(self, kind: str, pattern: str) -> list[str]:
        folder, leaf = os.path.split(pattern)
        is_outside = not is_in_project(pattern) or pattern.startswith("../")
        if is_outside and glob.has_magic(folder):
            return []
        if kind == GLOB or is_outside:
            found = sorted(glob.glob(pattern, root_dir=self.layout.root))
        else:
            below = os.path.join(folder, "*", leaf)
            found = [n for n in self._names if fnmatchcase(n, pattern) or fnmatchcase(n, below)]
        if leaf.endswith("*") and kind == _GUESS:
            return [name for name in found if name.endswith(UNITS)]
        return [name for name in found if not (leaf.endswith("*") and self._is_built(name))]

    def _is_built(self, name: str) -> bool:
        """A pattern for anything at all also finds what a build leaves among the sources."""
        path = self.layout.path(name)
        is_tree = os.path.exists(f"{path}/CMakeFiles")
        return is_tree or os.path.basename(name) in _CMAKES_OWN or looks_native(path)

    def value(self, kind: str, pattern: str) -> str:
        found = self.matches(kind, pattern)
        units = [name for name in found if name.endswith(UNITS)]
        return documents.digest_value(units)[:16] + documents.digest_value(found)[:16]


def is_glob(fact: str) -> bool:
    return fact.partition(":")[0] in _GLOBS


def reasons(facts: Facts, now: Snapshot) -> list[Reason]:
    """As `Snapshot.reasons`. A glob shows a difference only if it is exact and finds sources."""
    globs = list(filter(is_glob, facts))
    found = list(now.reasons({fact: facts[fact] for fact in facts.keys() - globs}))
    if globs[_MOST_GLOBS:]:
        return [*found, Reason("unknown", "", "its CMake files have too many globs to check")]
    globber = _Globber(now.layout)
    for fact in globs:
        kind, _, pattern = fact.partition(":")
        if (value := globber.value(kind, pattern)) != facts[fact]:
            is_sure = kind != _GUESS and value[:16] != facts[fact][:16]
            names = globber.matches(kind, pattern)
            newest = max(names, key=lambda name: touched(now.layout.path(name)), default="none")
            text = f"other files now match CMake's glob {pattern} (the newest is {newest})"
            found.append(Reason("settings" if is_sure else "unknown", pattern, text))
    return sorted(found, key=str)


class Tree:
    """A CMake tree as it lies on disk. `now` gives the project's root."""

    def __init__(self, folder: str, now: Snapshot) -> None:
        self.folder, self.now, self.layout = folder, now, now.layout
        self.source = cmake_source(folder) or folder
        self._globber = _Globber(now.layout)

    @cached_property
    def _ninja_inputs(self) -> dict[str, list[str]]:
        """By rule."""
        found: dict[str, list[str]] = {}
        text = text_of(f"{self.folder}/build.ninja")
        for rule, inputs in re.findall(r"(?m)^build (?:[^$:\n]|\$.)*+: (\S+)(.*)", text):
            names = (re.sub(r"\$(.)", r"\1", word) for word in _NINJA_WORD.findall(inputs))
            found.setdefault(rule, []).extend(names)
        return found

    def _paths(self, names: list[str]) -> list[str]:
        paths = (os.path.join(self.folder, name) for name in dict.fromkeys(names) if name[0] != "|")
        return [os.path.join(os.path.realpath(f), n) for f, n in map(os.path.split, paths)]

    def _is_ours(self, path: str) -> bool:
        if is_within(path, self.folder) and not is_within(self.source, self.folder):
            return False
        is_near = is_within(path, self.layout.root) or not path.startswith(_SYSTEM)
        return is_near and not _NOT_OURS.search(path.removeprefix(self.layout.root))

    @cached_property
    def files(self) -> list[str]:
        """The project's files that CMake itself says it read."""
        listed = text_of(f"{self.folder}/CMakeFiles/Makefile.cmake").partition("OUTPUTS")[0]
        names = re.findall(r'(?m)^  "(.+)"$', listed) or self._ninja_inputs.get("RERUN_CMAKE")
        if names is None:  # CMAKE_SUPPRESS_REGENERATION
            names = [p for p in own_files(self.source) if p.endswith(CMAKE)]
        return list(filter(self._is_ours, self._paths(names)))

    @cached_property
    def _compiled(self) -> set[str]:
        """The names of the files that its rules start from."""
        names = [name for inputs in self._ninja_inputs.values() for name in inputs]
        targets = text_of(f"{self.folder}/CMakeFiles/TargetDirectories.txt").splitlines()
        for target in () if names else targets:
            names += re.findall(r'(?m)^  "([^"]+)" "', text_of(f"{target}/DependInfo.cmake"))
        return set(map(self.layout.name, self._paths(names)))

    def _facts_of(self, how: str, path: str) -> Iterator[tuple[str, str]]:
        if UNKNOWN in path:
            head, _, tail = path.partition(UNKNOWN)
            pattern = re.sub(f"{UNKNOWN}/?(?:\\.\\.?/)*", "*", UNKNOWN + tail)
            if head and not is_within(head, self.layout.root):
                return
            pattern = os.path.normpath(head + pattern).removeprefix(self.layout.root + "/")
            if how == READ and not pattern.endswith("*"):
                names = self._globber.matches(_GUESS, pattern)
                yield from ((f"file:{name}", self.now.value(f"file:{name}")) for name in names)
            elif how in _GLOBS or not pattern.endswith("*"):
                yield f"{_GUESS}:{pattern}", self._globber.value(_GUESS, pattern)
        elif self._is_ours(os.path.normpath(path)):
            name = self.layout.name(path)
            if how in _GLOBS and not name.startswith("<"):
                yield f"{how}:{name}", self._globber.value(how, name)
            elif is_in_project(name) or (how == READ and os.path.isfile(path)):
                fact = f"{'kind' if how == PROBE else 'file'}:{hide_home(name)}"
                yield fact, self.now.value(fact)

    @cached_property
    def facts(self) -> Facts:
        """As they are now. They are what CMake saw only if the tree is not `behind`."""
        scripts = (path for path in self.files if path.endswith(CMAKE))
        used = reads(self.source, {path: text_of(path) for path in scripts})
        used += [(READ, path) for path in self.files]
        return dict(fact for how, path in used for fact in self._facts_of(how, path))

    @cached_property
    def behind(self) -> list[Reason]:
        """What has changed since CMake ran, going by ctimes, which cannot be set back."""
        configured = modified(f"{self.folder}/CMakeFiles/cmake.check_cache")
        found: list[Reason] = []
        for fact, value in self.facts.items():
            kind, _, name = fact.partition(":")
            path = self.layout.path(name)
            is_gone = not value and path in self.files
            if kind in _GLOBS:
                found += self._new_matches(kind, name, configured)
            elif is_gone or (value not in ("", "folder") and touched(path) > configured):
                found.append(Reason("unknown", name, f"{name} was touched after CMake ran"))
        return found

    def _new_matches(self, kind: str, pattern: str, configured: int) -> Iterator[Reason]:
        in_use = {os.path.dirname(name) for name in self._compiled}
        for name in self._globber.matches(kind, pattern):
            path, folder = self.layout.path(name), os.path.dirname(name)
            # A header counts once it is included. A folder that was moved keeps its files' ctimes.
            if name not in self._compiled and not name.endswith(HEADERS):
                moved = touched(os.path.dirname(path)) if folder and folder not in in_use else 0
                if max(touched(path), moved) > configured:
                    text = f"{name} matches CMake's glob {pattern}, and is newer than the tree"
                    yield Reason("unknown", name, text)


def of_link(folder: str, now: Snapshot) -> Facts:
    """What a link's stamp says about the CMake tree that it runs in."""
    tree = Tree(folder, now)
    return {**tree.facts, **{f"blind:{reason}": "" for reason in tree.behind[:3]}}
