"""What a make, Ninja or CMake tree says about its outputs, read without running the tool."""

from __future__ import annotations

import glob
import os
import re
import shlex
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from buildkit.base import documents
from buildkit.base.errors import BuildkitError
from buildkit.compile import depfiles
from buildkit.project.foreign_files import text_of
from buildkit.project.root import cmake_source
from buildkit.tools import makefile, ninja_graph
from buildkit.tools.makefile import OPAQUE, Makefile


@dataclass
class Rule:
    folder: str  # Where the recipe runs.
    watched: list[str]  # The paths whose dates the tool compares.
    recipe: list[str]
    is_exact: bool  # Whether nothing is missing from `watched`.

    @property
    def is_readable(self) -> bool:
        return bool(self.recipe) and not any(OPAQUE in word for word in self.recipe)


def link_inputs(words: list[str], folder: str) -> list[str]:
    """The objects and libraries that a link command names, in order."""
    joined = re.sub(r"(^|\0)(-[Llo])\0", r"\1\2", "\0".join(words)).split("\0")
    searched = [word[2:] for word in joined if word.startswith("-L")]
    found = []
    for word in joined:
        names = [word] if re.fullmatch(r"[^-].*\.(?:a|o|so(?:\.\d+)*)", word) else []
        if word.startswith("-l"):
            leaves = [word[3:]] if word[2:3] == ":" else [f"lib{word[2:]}.{e}" for e in ("so", "a")]
            names = [f"{place}/{leaf}" for place in searched for leaf in leaves]
        paths = (os.path.join(folder, name) for name in names)
        found += [os.path.realpath(path) for path in paths if os.path.isfile(path)][:1]
    return list(dict.fromkeys(found))


def _split(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return [OPAQUE]


def _ninja_headers(folder: str) -> dict[str, list[str]]:
    """Version 4 of .ninja_deps: records of a path, or of an output's id, date and inputs' ids."""
    paths: list[str] = []
    found = {}
    with suppress(OSError, struct.error, IndexError):
        data = documents.read_bytes(f"{folder}/.ninja_deps")
        at = 16 if data.startswith(b"# ninjadeps\n\4\0\0\0") else len(data)
        while at + 4 <= len(data):
            head = int.from_bytes(data[at : at + 4], "little")
            body = data[at + 4 : at + 4 + (head & 0x7FFFFFFF)]
            at += 4 + len(body)
            if head >> 31:
                ids = struct.unpack(f"<{len(body) // 4}I", body)
                found[paths[ids[0]]] = [paths[each] for each in ids[3:]]
            else:
                paths.append(os.fsdecode(body[:-4].partition(b"\0")[0]))
    return found


class Plan:
    """The rules of the build that runs in `folder`. Paths are absolute."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.source = cmake_source(folder)
        self.is_ninja = os.path.isfile(f"{folder}/build.ninja")
        self.tracks_flags = self.is_ninja or self.source is not None
        self._files: list[str] = []

    @staticmethod
    def is_in(names: list[str]) -> bool:
        return not {"build.ninja", "CMakeCache.txt", *makefile.NAMES}.isdisjoint(names)

    @property
    def command(self) -> list[str]:
        if self.source:
            return ["cmake", "--build", self.folder]
        return ["ninja" if self.is_ninja else "make", "-C", self.folder]

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name.replace("\0", "")))

    @cached_property
    def rules(self) -> dict[str, Rule]:
        if self.is_ninja:
            return self._ninja_rules()
        if self.source:
            scripts = glob.glob(
                "**/CMakeFiles/*.dir/build.make", root_dir=self.folder, recursive=True
            )
            return {k: v for name in scripts for k, v in self._make_rules(name).items()}
        name = next((n for n in makefile.NAMES if os.path.isfile(self._path(n))), None)
        return self._make_rules(name) if name else {}

    @cached_property
    def files(self) -> list[str]:
        """The hand-written files that the rules come from."""
        is_plain = self.source is None and self.rules
        return [path for path in self._files if is_plain and not path.endswith(".d")]

    def _ninja_rules(self) -> dict[str, Rule]:
        reader = ninja_graph.Reader(self.folder)
        try:
            reader.read("build.ninja")
        except (BuildkitError, OSError, LookupError, ValueError, RecursionError):
            return {}
        self._files.append(self._path("build.ninja"))
        headers, rules = _ninja_headers(self.folder), {}
        for edge, names in zip(reader.graph["edges"], reader.inputs, strict=True):
            command = " ".join([edge["command"], *edge["rspfile"][1:]])
            words = _split(command) if re.search(r"""["'\\]""", command) else command.split()
            for output in edge["outputs"] if words else ():
                watched = [*names, *headers.get(output, self._depfile(output))]
                rules[self._path(output)] = Rule(
                    self.folder, [*map(self._path, watched)], words, True
                )
        return rules

    def _depfile(self, output: str) -> list[str]:
        return depfiles.prerequisites(text_of(self._path(output + ".d")))

    def _make_rules(self, name: str) -> dict[str, Rule]:
        script, rules = Makefile(self._path(name), self.folder), {}
        self._files += script.files
        for target in dict.fromkeys(script.targets):
            rule = script.rule(target)
            if rule is None or not (rule.recipe or rule.prerequisites):
                continue
            folder, words, names = self.folder, rule.recipe, rule.prerequisites
            if self.source:
                names = [*names, *self._depfile(target)]
                # Progress numbers shift whenever another target gains a file.
                words = [word for word in words if not word.startswith("--progress-num")]
                if "cmake_link_script" in words:
                    folder = self._path(name.rpartition("CMakeFiles/")[0])
                    words = _split(text_of(self._path(os.path.dirname(name) + "/link.txt")))
                    listed = (text_of(f"{folder}/{w[1:]}") for w in words if w.startswith("@"))
                    words += _split(" ".join(listed))
            exact = script.is_exact and not any(OPAQUE in each for each in names)
            rules[self._path(target)] = Rule(folder, [*map(self._path, names)], words, exact)
        return rules
