"""Says which names in a listed folder can matter to the program that listed it.

make lists every folder that it looks in, and Python every folder that it imports from, so a new
README cannot count against them all. A program that lists in order to match takes its patterns from
its arguments and the files that it runs. Each is widened wherever it may be incomplete, or may mean
more than it does to `fnmatch`. For any other program, every name counts.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from glob import escape

from buildkit.project.suffixes import C_FAMILY, UNITS

EVERYTHING = "*"
BELOW = "**"  # A new folder counts if a file below it matches.
# A new source counts if it may take another's place in an implicit rule. So does a file with the
# suffix that follows this sign.
SAME_STEM = "%"
# What a wheel's backend may take from the project's top folder: packages, modules and licences.
BESIDE_SETUP = [BELOW, "*.py", "AUTHORS*", "COPYING*", "LICEN[CS]E*", "NOTICE*"]

_VARIABLE = re.compile(r"\$[({][^$(){} ]*[)}]|\$\w+|@\w+@|\{[^{} *?]*\}|%s")
_DEFAULT = re.compile(r"\$\{\w+:?[-=+]")
_WORD = re.compile(r"[^\s\"'`(){},;=|&<>]+")
_QUOTED = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'")
_GOES_BELOW = re.compile(r"GLOB_RECURSE|\*\*/|\*/\S|rglob|rwildcard|globstar")
_CALL_GOES_BELOW = re.compile(r"\brglob\b|\brecursive\s*=")
_CALLS_GLOB = re.compile(r"\b[ir]?glob\s*\(")
_TAKES_ALL = re.compile(
    r"\b(?:listdir|scandir|iterdir|walk|copytree|iter_modules|walk_packages)\b"
    r"|(?i:aux_source_directory)"
)
_CLASS = re.compile(r"\[[!^]?(?:\[:\w+:\]|[^]/])+\]")
_EXTENDED = re.compile(r"[@+!?*]\([\w.*?|+-]*\)")  # One of bash's alternatives.
# With no recipe it only turns off one of make's own, as CMake's makefiles do.
_PATTERN_RULE = re.compile(r"(?m)^([^\s:=#]*%[^\s:=]*) *::? *([^\n:=]*)\n+\t")
_IMPORTED = re.compile(r"\b(?:import|from) +(?:\([\w\s,]*|[\w., ]+)")
_IMPORTS_BY_NAME = re.compile(r"\b(?:__import__|import_module|find_spec)\b")
# Editors and build tools leave these lying about.
_DROPPINGS = re.compile(
    r"\..*\.sw[a-p]|\.#.*|#.*#|.*~|\.DS_Store|\.ninja_\w+|.*\.egg-info|meson-logs"
    r"|(?:compiler_)?depend\.(?:internal|make|ts)"
)
_MAKES_OWN = ("GNUmakefile", "makefile", "Makefile", SAME_STEM)


def matters(folder: str, name: str, patterns: list[str], beside: Iterable[str]) -> bool:
    """Whether a name that came or went is one that `patterns` would pick."""
    globs = [pattern for pattern in patterns if pattern != BELOW and pattern[:1] != SAME_STEM]
    globs = [pattern.casefold() for pattern in globs]
    suffixes = [pattern[1:] for pattern in patterns if pattern[:1] == SAME_STEM]

    def is_picked(leaf: str) -> bool:
        is_match = any(fnmatchcase(leaf.casefold(), each) for each in globs)
        return is_match and not _DROPPINGS.fullmatch(leaf)

    if suffixes and name.endswith((*UNITS, ".y", ".l", *filter(None, suffixes))):
        stem = os.path.splitext(name)[0]
        if any(other != name and os.path.splitext(other)[0] == stem for other in beside):
            return True
    below = os.walk(f"{folder}/{name}") if BELOW in patterns else ()
    return is_picked(name) or any(is_picked(leaf) for _, _, leaves in below for leaf in leaves)


def _widened(glob: str) -> str:
    """A pattern with no suffix yet may be joined to more."""
    glob = re.sub(r"[*%\1]+", "*", _CLASS.sub("?", glob))
    is_open = "*" in glob and not re.search(r"\.\w+$|\*$", glob)
    return glob + "*" * is_open


def _sought_by_find(argv: list[str]) -> list[str]:
    """The names of which each alternative of its expression demands one."""
    found = []
    for branch in re.split(r"\0(?:-o|-or|,)(?=\0)", "\0".join(argv)):
        tests = re.split(r"\0-(?:exec|ok|f?print|f?ls|delete)|\0(?:!|-not)\0\(", branch)[0]
        name = re.search(r"(?<!\0!)(?<!\0-not)\0-i?name\0([^\0\\/]+)(?:\0|$)", tests)
        found.append(_widened(name[1]) if name else EVERYTHING)
    is_negated = re.search(r"\0(?:!|-not)\0\(.*\0-or?\0", "\0".join(argv))
    return [EVERYTHING] if is_negated else found


def _rival_sources(makefile: str) -> Iterator[str]:
    """Where pattern rules share a target, a new file can change which of them applies."""
    sources = defaultdict(set)
    for target, needed in _PATTERN_RULE.findall(
        _VARIABLE.sub(lambda v: v[0].strip("$(){}"), makefile)
    ):
        sources[target].update([word for word in needed.split() if "%" in word][:1])
    for rivals in (each for each in sources.values() if len(each) > 1):
        are_alike = len({word.partition("%")[0] for word in rivals}) == 1
        for suffix in (os.path.splitext(word.replace("%", "x"))[1] for word in rivals):
            yield (SAME_STEM if are_alike else "*") + suffix


class Patterns:
    """Those of one process. `scripts` are the texts of the project's files that it read."""

    def __init__(
        self, program: str, argv: list[str], environment: Mapping[str, str], scripts: list[str]
    ) -> None:
        self.program, self._text = program, "\n".join([*argv, *scripts])
        self.modules: set[str] = set()  # Those that a Python was seen to import from elsewhere.
        self.missed: set[str] = set()  # The names that a make sought in vain.
        source = code = re.sub(r"(?m)^\s*#.*", "", self._text)
        if program == "python":
            given = [word for word in argv if word.split() == [word]]  # Not the code of a -c.
            source = " ".join([*_QUOTED.findall(code), *given])
        for name, value in environment.items():
            if re.search(r"[*?]", value) and re.search(rf"\b{re.escape(name)}\b", code):
                source += "\n" + value
        if program == "sh":
            source = _DEFAULT.sub(" ", source)
            source = _EXTENDED.sub("*", source) if "extglob" in source else source
        words = _WORD.findall(_VARIABLE.sub("\1", source.replace("$*", "").replace("$?", "")))
        self._globs = {word for word in words if re.search(r"\*|\?|\[\S+\]", word)}
        self._goes_below = program == "find" or bool(_GOES_BELOW.search(source))
        if program == "find":
            self._globs = set(_sought_by_find(argv))
        self._goes_below |= program == "python" and bool(_CALL_GOES_BELOW.search(code))

    def speaks_of(self, name: str) -> bool:
        stem = re.sub(r"\.(?:py|cmake|.*so)$", "", name)
        is_usual = name in ("__init__.py", "CMakeLists.txt", "meson.build")
        return is_usual or bool(re.search(rf"\b{re.escape(stem)}\b", self._text))

    def for_folder(self, spellings: Iterable[str], is_imported_from: bool) -> list[str]:
        """`spellings` are the paths by which the process reached the folder."""
        parts = {
            part
            for path in spellings
            for part in (path.split("/") if self._goes_below else [os.path.basename(path)])
        }
        found = set()
        for glob in self._globs:
            *folders, leaf = glob.rstrip("/").split("/")
            is_named = bool(folders) and re.fullmatch(r"[\w+-][\w.+-]*", folders[-1])
            if not is_named or folders[-1] in parts:
                found.add(_widened(leaf))
        found |= self._implied(bool(found), is_imported_from)
        if self.program == "cargo" and is_imported_from:
            found.discard(EVERYTHING)  # Beside a manifest, that is a version.
        return (
            [EVERYTHING]
            if EVERYTHING in found
            else sorted(found | {BELOW} if found and self._goes_below else found)
        )

    def _implied(self, has_globs: bool, is_imported_from: bool) -> set[str]:
        if self.program == "make":
            searches = re.search(r"(?mi)^\s*vpath\b", self._text)
            others = (escape(name) for name in self.missed if not name.endswith(C_FAMILY))
            anywhere = [*("*" + suffix for suffix in C_FAMILY), *others] if searches else []
            return {*_MAKES_OWN, *anywhere, *_rival_sources(self._text)}
        if self.program in ("python", "cmake") and _TAKES_ALL.search(self._text):
            return {EVERYTHING}
        if self.program == "python" and not self._globs and _CALLS_GLOB.search(self._text):
            return {EVERYTHING}  # Its pattern comes from elsewhere.
        if self.program == "python" and is_imported_from:
            lines = _IMPORTED.findall(self._text)
            lines += _QUOTED.findall(self._text) if _IMPORTS_BY_NAME.search(self._text) else []
            names = set(re.findall(r"\w+", " ".join(lines)))
            shadows = {f"{name}.py" for name in self.modules}
            return shadows | {name + ending for name in names for ending in ("", ".py", ".*so")}
        is_narrow = self.program == "cargo" or (self.program == "cmake" and is_imported_from)
        is_narrow |= has_globs and self.program in ("sh", "find", "python", "cmake")
        return set() if is_narrow else {EVERYTHING}
