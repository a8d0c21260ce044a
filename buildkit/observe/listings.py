"""Says which names in a listed folder can matter to the program that listed it.

make lists every folder that it looks in, and Python every folder that it imports from, so a new
README cannot count against them all. A program that lists in order to match takes its patterns from
its arguments and the files that it runs. For any other program, every name counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from buildkit.project.suffixes import C_FAMILY, UNITS

EVERYTHING = "*"
BELOW = "**"  # A new folder counts if a file below it matches.
SAME_STEM = "%"  # A new source counts if it may take another's place in an implicit rule.

_VARIABLE = re.compile(r"\$[({][^$(){} ]*[)}]|\$\w+|@\w+@|\{[^{} ]*\}|%s")
_WORD = re.compile(r"[^\s\"'`(),;=|&<>]+")
_QUOTED = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'")
_GOES_BELOW = re.compile(r"GLOB_RECURSE|\*\*/|\*/\S|rglob|rwildcard|globstar")
_TAKES_ALL = re.compile(r"\b(?:listdir|scandir|iterdir|walk|copytree)\b|(?i:aux_source_directory)")
_IMPORTED = re.compile(r"\b(?:import|from) +\.*([\w.]+)")
# Editors and build tools leave these lying about.
_DROPPINGS = re.compile(
    r"\..*\.sw[a-p]|\.#.*|#.*#|.*~|\.DS_Store|\.ninja_\w+|.*\.egg-info|meson-logs"
    r"|(?:compiler_)?depend\.(?:internal|make|ts)"
)
_MAKES_OWN = ("GNUmakefile", "makefile", "Makefile", SAME_STEM)


def matters(folder: str, name: str, patterns: list[str], beside: Iterable[str]) -> bool:
    """Whether a name that came or went is one that `patterns` would pick."""
    globs = [pattern for pattern in patterns if pattern not in (BELOW, SAME_STEM)]

    def is_picked(leaf: str) -> bool:
        return not _DROPPINGS.fullmatch(leaf) and any(fnmatchcase(leaf, each) for each in globs)

    if SAME_STEM in patterns and name.endswith((*UNITS, ".y", ".l")):
        stem = os.path.splitext(name)[0]
        if any(other != name and os.path.splitext(other)[0] == stem for other in beside):
            return True
    below = os.walk(f"{folder}/{name}") if BELOW in patterns else ()
    return is_picked(name) or any(is_picked(leaf) for _, _, leaves in below for leaf in leaves)


class Patterns:
    """Those of one process. `texts` are its arguments and the project's files that it read."""

    def __init__(self, program: str, texts: list[str]) -> None:
        self.program, self._text = program, "\n".join(texts)
        source = re.sub(r"(?m)^\s*#.*", "", self._text)
        if program == "python":
            source = " ".join(_QUOTED.findall(source))
        words = _WORD.findall(_VARIABLE.sub("\1", source.replace("$*", "").replace("$?", "")))
        self._globs = {word for word in words if re.search(r"\*|\?|\[\S+\]", word)}
        self._goes_below = program == "find" or bool(_GOES_BELOW.search(source))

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
                found.add(re.sub(r"[*\1]+", "*", leaf))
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
            return {*_MAKES_OWN, *("*" + suffix for suffix in C_FAMILY if searches)}
        if self.program in ("python", "cmake") and _TAKES_ALL.search(self._text):
            return {EVERYTHING}
        if self.program == "python" and is_imported_from:
            names = {part for name in _IMPORTED.findall(self._text) for part in name.split(".")}
            return {name + ending for name in names for ending in ("", ".py", ".*so")}
        if self.program == "find" and re.search(r"(?m)^(?:!|-not|-o|-i?regex|-iname)$", self._text):
            return {EVERYTHING}
        is_narrow = self.program == "cargo" or (self.program == "cmake" and is_imported_from)
        is_narrow |= has_globs and self.program in ("sh", "find", "python", "cmake")
        return set() if is_narrow else {EVERYTHING}
