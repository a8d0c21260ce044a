"""Reads a build command: which tool it is, where it builds, and what could change its flags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from buildkit.base import documents
from buildkit.project.environment import is_tracked
from buildkit.project.foreign_files import files_read_by, text_of
from buildkit.tools.plans import Plan

FLAG_VARIABLE = re.compile(r"FLAGS|ARCH|GENCODE|COMPUTE_CAP|^NVCC|^C(?:C|XX|PATH)$|INCLUDE_PATH")
_FOLDER_OPTION = re.compile(r"\0(?:-C|--directory|--build|--manifest-path)[\0=]?([^\0]+)")
_ONLY_PACE = re.compile(r"\0(?:(?:-j|--jobs|-l)[\0=]?\d*|-[sk]|--silent|--keep-going)(?=\0|$)")
_REHEARSAL = re.compile(r"-[a-zA-Z]*[nqt][a-zA-Z]*|--(?:dry-run|just-print|question|touch|version)")


class Invocation:
    def __init__(self, words: list[str], environment: Mapping[str, str]) -> None:
        self.words, self.environment = words, environment
        self.tool = os.path.basename(words[0])
        self._line = "\0".join(words)
        self.key = documents.digest_value([os.getcwd(), _ONLY_PACE.sub("", self._line)])
        self.is_pip = bool({"pip", "pip3", "uv"} & {self.tool, *words[1:3]})
        self.installs = self.is_pip and bool({"install", "sync"} & set(words))

    @property
    def folder(self) -> str:
        """Where it builds, or the project that pip is given."""
        named = _FOLDER_OPTION.findall(self._line) if not self.is_pip else []
        named = [name.removesuffix("Cargo.toml") or "." for name in named]
        for word in self.words[1:] if self.is_pip else ():
            project = word.partition("[")[0]
            if any(os.path.isfile(f"{project}/{name}") for name in ("pyproject.toml", "setup.py")):
                named.append(project)
        return os.path.realpath(next((name for name in named if os.path.isdir(name)), "."))

    @property
    def target_folder(self) -> str | None:
        found = re.search(r"\0--target-dir[\0=]([^\0]+)", self._line)
        return os.path.realpath(found[1]) if found else None

    @property
    def plan(self) -> Plan:
        return Plan(self.folder)

    @property
    def tree(self) -> str | None:
        """The CMake tree that it builds, if it can reach no other."""
        is_direct = self.tool in ("make", "gmake", "ninja") or self.words[1:2] == ["--build"]
        return self.folder if is_direct and self.plan.source else None

    @property
    def is_plain_make(self) -> bool:
        """On hand-written rules, and meaning to run them."""
        is_make = self.tool in ("make", "gmake") and not self.plan.tracks_flags
        return is_make and not any(_REHEARSAL.fullmatch(word) for word in self.words[1:])

    @property
    def scripts(self) -> list[str]:
        """The files that the command runs or is steered by, beside any makefile."""
        named = [word for word in self.words if word.endswith((".sh", ".mk", ".py", "akefile"))]
        named += [self.words[0]] if text_of(self.words[0]).startswith("#!") else []
        leaves = ("setup.py", "pyproject.toml") if self.is_pip else ()
        paths = {*map(os.path.abspath, named), *(f"{self.folder}/{leaf}" for leaf in leaves)}
        return sorted(filter(os.path.isfile, paths))

    def steering(self, build_files: Iterable[str]) -> list[str]:
        """`build_files` and its own scripts, with the files that they seem to read."""
        paths = {*build_files, *self.scripts}
        return sorted(paths.union(*(files_read_by(p, os.path.dirname(p)) for p in paths)))

    def request(self, build_files: Iterable[str]) -> str:
        """A digest of the command, the build files and the variables that those may read."""
        paths = {*self.steering(build_files), f"{self.folder}/setup.py"}
        text = "\0".join(map(text_of, sorted(paths)))
        mentioned = set(re.findall(r"\w+", text))
        variables = {
            name: value
            for name, value in self.environment.items()
            if is_tracked(name) and (name in mentioned or FLAG_VARIABLE.search(name))
        }
        return documents.digest_value([self.key, text, variables])
